package kafka_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/youmark/pkcs8"

	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/internal/testenv"
)

const password = `hunter#2; "x"`

// selfSigned writes cert.pem, key.pem and locked.pem, the key under the password, to a folder.
func selfSigned(t *testing.T, address net.IP) (dir string, settings *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{address}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	locked, err := pkcs8.MarshalPrivateKey(private, []byte(password), nil)
	require.NoError(t, err)
	dir = t.TempDir()
	for name, block := range map[string]*pem.Block{
		"cert.pem": {Type: "CERTIFICATE", Bytes: certificate}, "key.pem": {Type: "PRIVATE KEY", Bytes: key}, "locked.pem": {Type: "ENCRYPTED PRIVATE KEY", Bytes: locked},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	settings = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}, ClientCAs: x509.NewCertPool()}
	settings.ClientCAs.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	return dir, settings
}

func TestTLSAndSASLFromTheINIFile(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir, server := selfSigned(t, net.IPv4(127, 0, 0, 1))
	otherDir, otherName := selfSigned(t, net.IPv4(127, 0, 0, 2))
	mutual := server.Clone()
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	certificate, err := os.ReadFile(filepath.Join(dir, "cert.pem"))
	require.NoError(t, err)

	ssl, trusted := "security.protocol = SSL\n", "ssl.ca.location = "+dir+"/cert.pem\n"
	client := ssl + trusted + "ssl.certificate.location = " + dir + "/cert.pem\nssl.key.location = " + dir
	anyName := "ssl.endpoint.identification.algorithm = none\n"
	login := func(mechanism string) string {
		return "sasl.mechanisms = " + mechanism + "\nsasl.username = ark\nsasl.password = " + password
	}
	for name, c := range map[string]struct {
		tls                     *tls.Config
		sasl, prefix, keys, err string
	}{
		"PLAINTEXT prefix":   {prefix: "PLAINTEXT://"},
		"SSL":                {tls: server, keys: ssl + trusted},
		"SSL prefix":         {tls: server, prefix: "SSL://", keys: trusted},
		"folder of CAs":      {tls: server, keys: ssl + "ssl.ca.location = " + dir},
		"CA in the file":     {tls: server, keys: ssl + "ssl.ca.pem = " + strings.ReplaceAll(string(certificate), "\n", "\n    ")},
		"client certificate": {tls: mutual, keys: client + "/key.pem"},
		"encrypted key":      {tls: mutual, keys: client + "/locked.pem\nssl.key.password = " + password},
		"any name":           {tls: otherName, keys: ssl + anyName + "ssl.ca.location = " + otherDir},
		"no verification":    {tls: otherName, keys: ssl + "enable.ssl.certificate.verification = False"},
		"PLAIN":              {sasl: "PLAIN", keys: "security.protocol = sasl_plaintext\n" + login("PLAIN")},
		"SCRAM-SHA-256":      {tls: server, sasl: "SCRAM-SHA-256", keys: "security.protocol = SASL_SSL\n" + trusted + login("SCRAM-SHA-256")},
		"SCRAM-SHA-512":      {tls: server, sasl: "SCRAM-SHA-512", prefix: "SASL_SSL://", keys: "security_protocol = SASL_SSL\n" + trusted + login("scram-sha-512")},

		"unknown CA":           {tls: server, keys: ssl, err: "unknown authority"},
		"any name, unknown CA": {tls: otherName, keys: ssl + anyName + trusted, err: "unknown authority"},
		"another name":         {tls: otherName, keys: ssl + "ssl.ca.location = " + otherDir, err: "not 127.0.0.1"},
		"wrong key password":   {tls: mutual, keys: client + "/locked.pem\nssl.key.password = hunter3", err: "does not open it"},
		"wrong password":       {sasl: "PLAIN", prefix: "SASL_PLAINTEXT://", keys: login("PLAIN") + "!", err: "any login"},
		"broker without TLS":   {keys: ssl + trusted + "message.timeout.ms = 500", err: "security protocol, SSL"},
		"broker with TLS":      {tls: server, err: "security protocol, PLAINTEXT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var settings []kfake.Opt
			if c.tls != nil {
				settings = append(settings, kfake.TLS(c.tls))
			}
			if c.sasl != "" {
				settings = append(settings, kfake.EnableSASL(), kfake.Superuser(c.sasl, "ark", password))
			}
			cluster, o := startCluster(t, settings...)
			path := filepath.Join(t.TempDir(), "kafka.ini")
			content := fmt.Sprintf("[output]\nkafka_topic = ark\n[kafka]\nbootstrap_servers = %s%s\n%s\n", c.prefix, o.Brokers[0], c.keys)
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			o, err := kafka.ReadConfig(path)
			assert.NotContains(t, fmt.Sprintf("%+v", o), "hunter")
			for range 2 {
				if err == nil {
					_, _, err = push(t, series(t, longAgo, 3), o)
				}
			}
			if c.err == "" {
				require.NoError(t, err)
				assert.EqualValues(t, 3, cluster.PartitionInfo(topic, 3).HighWatermark)
				return
			}
			require.ErrorContains(t, err, c.err)
			assert.NotContains(t, err.Error(), "hunter")
			assert.Nil(t, cluster.TopicInfo(topic))
		})
	}
}
