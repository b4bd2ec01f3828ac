package web

import (
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxExcerpt = 400 // characters
	minToken   = 8   // characters; a shorter value in an endpoint's query is assumed not to be a secret
)

// ParseEndpoint reads the address of a service. Its error does not repeat the
// text, which may hold a password.
func ParseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the endpoint must be a URL such as https://host/path")
	}
	return u, nil
}

// Redact returns a URL without its user, password and query, so that it can be shown or
// stored.
func Redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// These patterns find the query and the user:password of any URL within a text.
var (
	queryPattern = regexp.MustCompile(`\?[\w.%-]+=[^\s"'<>]*`)
	loginPattern = regexp.MustCompile(`://[^\s/@]+@`)
)

// Excerpt turns a server's text into one short line that is safe to show. Error pages
// often quote the request, so it leaves out the secrets and the query of any URL.
func Excerpt(text []byte, secrets ...string) string {
	safe := loginPattern.ReplaceAllString(queryPattern.ReplaceAllString(string(text), ""), "://")
	for _, secret := range secrets {
		if secret != "" {
			safe = strings.ReplaceAll(safe, secret, "[hidden]")
		}
	}
	words := strings.FieldsFunc(safe, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxExcerpt {
		return string(line[:maxExcerpt]) + "..."
	}
	return string(line)
}

// Excerpt is [Excerpt] with the client's credentials as the secrets.
func (c *Client) Excerpt(text string) string { return Excerpt([]byte(text), c.secrets...) }

// secretsIn returns the password in a URL, and the values in its query that may be tokens.
func secretsIn(u *url.URL) (secrets []string) {
	if password, ok := u.User.Password(); ok {
		secrets = SecretsInAuthorization(BasicAuth(u.User.Username(), password))
	}
	for _, values := range u.Query() {
		secrets = append(secrets, slices.DeleteFunc(values, func(value string) bool { return len(value) < minToken })...)
	}
	return secrets
}

// BasicAuth returns the Authorization header for a login.
func BasicAuth(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

// SecretsInAuthorization returns the token in an Authorization header. For Basic
// authentication it also returns the password that the token encodes.
func SecretsInAuthorization(header string) []string {
	scheme, token, _ := strings.Cut(header, " ")
	if login, err := base64.StdEncoding.DecodeString(token); err == nil && scheme == "Basic" {
		_, password, _ := strings.Cut(string(login), ":")
		return []string{token, password}
	}
	return []string{token}
}

// withoutURLs unwraps every [url.Error] in a transport's error, because each prints a whole
// URL. The remaining text can still quote a URL, such as the target of a bad redirect, so it
// goes through [Client.Excerpt].
func (c *Client) withoutURLs(err error) error {
	for {
		whole, ok := errors.AsType[*url.Error](err)
		if !ok {
			return reworded{c.Excerpt(err.Error()), err}
		}
		err = whole.Err
	}
}

// A reworded error replaces the text of its cause. [errors.Is] and [errors.As] still find the
// cause.
type reworded struct {
	text  string
	cause error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }
