package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/youmark/pkcs8"
)

// A protocol is a value of librdkafka's security.protocol, in upper case.
type protocol string

func (p protocol) hasTLS() bool  { return strings.HasSuffix(string(p), "SSL") }
func (p protocol) hasSASL() bool { return strings.HasPrefix(string(p), "SASL_") }

func (o Options) protocol() protocol {
	p := protocol("PLAINTEXT")
	if o.TLS != nil {
		p = "SSL"
	}
	if o.SASL != nil {
		p = "SASL_" + p
	}
	return p
}

var brokerPattern = regexp.MustCompile(`^(?i:((?:SASL_)?(?:PLAINTEXT|SSL))://)?((?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?|[[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:]*)/?$`)

// splitBrokers takes the protocol off each broker that has one. All must agree with
// the given protocol, or with each other if that is empty.
func splitBrokers(brokers []string, p protocol) ([]string, protocol, error) {
	addresses := make([]string, len(brokers))
	for i, broker := range brokers {
		match := brokerPattern.FindStringSubmatch(strings.TrimSpace(broker))
		if match == nil { // not quoted, since it may be a URL with a password
			return nil, p, fmt.Errorf("broker number %d must be host:port, with an optional protocol as in SASL_SSL://host:port", i+1)
		}
		own := protocol(strings.ToUpper(match[1]))
		if p = cmp.Or(p, own); own != "" && own != p {
			return nil, p, fmt.Errorf("the broker %s does not go with the security protocol %s", broker, p)
		}
		addresses[i] = match[2]
	}
	return addresses, p, nil
}

// readSecurity sets the brokers, TLS and SASL. It refuses a setting that the protocol
// would ignore, because its author expects a protection that would be missing.
func (c *config) readSecurity(o *Options, brokers []string) {
	p := protocol(c.choice("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"))
	var err error
	if o.Brokers, p, err = splitBrokers(brokers, p); err != nil {
		c.fail("[kafka] bootstrap_servers: %w", err)
	}
	for _, key := range kafkaKeys {
		needsTLS, needsSASL := strings.Contains(key, "ssl."), strings.HasPrefix(key, "sasl.")
		if c.value("kafka", key) != "" && (needsTLS && !p.hasTLS() || needsSASL && !p.hasSASL()) {
			c.fail("[kafka] %s is set, but security.protocol is %s, which does not use it", key, cmp.Or(p, "PLAINTEXT"))
		}
	}
	if p.hasTLS() {
		o.TLS = c.readTLS()
	}
	if p.hasSASL() {
		o.SASL = c.readSASL()
	}
}

func (c *config) readSASL() sasl.Mechanism {
	mechanism := c.choice("sasl.mechanism", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
	user, password := c.required("kafka", "sasl.username"), c.required("kafka", "sasl.password")
	switch mechanism {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	c.fail("[kafka] sasl.mechanism is missing; it must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	return nil
}

func (c *config) readTLS() *tls.Config {
	settings := &tls.Config{}
	// With "probe", librdkafka looks for the system's authorities, which are Go's default.
	if c.value("kafka", "ssl.ca.location") != "probe" {
		if authorities := c.pem("ssl.ca"); authorities != nil {
			if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(authorities) {
				c.fail("[kafka] ssl.ca.location or ssl.ca.pem holds no certificate in PEM form")
			}
		}
	}
	if certificate, key := c.pem("ssl.certificate"), c.pem("ssl.key"); certificate != nil || key != nil {
		pair, err := keyPair(certificate, key, c.value("kafka", "ssl.key.password"))
		if err != nil {
			c.fail("[kafka] ssl.certificate.location and ssl.key.location: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	checkName := c.choice("ssl.endpoint.identification.algorithm", "https", "none") != "none"
	checkIssuer := c.choice("enable.ssl.certificate.verification", "true", "false") != "false"
	settings.InsecureSkipVerify = !checkName || !checkIssuer
	if checkIssuer && !checkName {
		settings.VerifyConnection = func(state tls.ConnectionState) error { return verifyIssuer(state.PeerCertificates, settings.RootCAs) }
	}
	return settings
}

// verifyIssuer is Go's usual check of a server's certificates, without the check of the host name.
func verifyIssuer(chain []*x509.Certificate, authorities *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(options)
	return err
}

// pem returns the text of NAME.pem, or of the file or folder at NAME.location, or nil.
func (c *config) pem(name string) (content []byte) {
	text, location := c.value("kafka", name+".pem"), c.value("kafka", name+".location")
	switch {
	case text != "" && location != "":
		c.fail("[kafka] has both %s.pem and %[1]s.location", name)
	case text != "":
		for line := range strings.Lines(text) {
			content = append(content, strings.TrimLeft(line, " \t")...)
		}
	case location != "":
		content, err := readFileOrFolder(location)
		if err != nil {
			c.fail("[kafka] %s.location: %s", name, err.Error()) // as text, so that the INI file is named too
		}
		return content
	}
	return content
}

func readFileOrFolder(path string) ([]byte, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return os.ReadFile(path)
	}
	all := []byte{}
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(path, entry.Name())) // like OpenSSL, pass over folders and dead links
		all = append(append(all, content...), '\n')
	}
	return all, nil
}

func keyPair(certificate, key []byte, password string) (tls.Certificate, error) {
	if certificate == nil || key == nil {
		return tls.Certificate{}, errors.New("a client certificate needs both, and one is missing")
	}
	for block, rest := pem.Decode(key); block != nil; block, rest = pem.Decode(rest) {
		if block.Headers["DEK-Info"] != "" {
			return tls.Certificate{}, errors.New("the key is encrypted in OpenSSL's old form; convert it with openssl pkcs8 -topk8")
		}
		if block.Type == "ENCRYPTED PRIVATE KEY" {
			private, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
			if err != nil {
				return tls.Certificate{}, errors.New("the key is encrypted, and ssl.key.password does not open it")
			}
			der, err := x509.MarshalPKCS8PrivateKey(private)
			if err != nil {
				return tls.Certificate{}, err
			}
			key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
		}
	}
	return tls.X509KeyPair(certificate, key)
}
