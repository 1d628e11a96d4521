package queue

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// login is how to get into a broker.
type login struct {
	// tls is nil for a plain connection.
	tls                              *tls.Config
	username, password, token, creds string
	// mechanism is for Kafka: "", or one of those below.
	mechanism string
	// servers is for RabbitMQ and Redis, whose Secret can have the address.
	servers []specs.BrokerAddress
	// dialer says which addresses a broker may have, also those that it names itself.
	dialer grants.Dialer
}

const (
	saslPlain = "plain"
	scram256  = "scramsha256"
	scram512  = "scramsha512"
)

// fold makes the spellings of a key or a mechanism equal.
func fold(name string) string {
	return strings.NewReplacer("-", "", "_", "", ".", "").Replace(strings.ToLower(name))
}

// readLogin reads a Secret with the keys that gitfn, KEDA or Fission use. Its errors are worded
// to follow "the Secret NAME", and quote no value.
func readLogin(broker *v1.Broker, secret map[string][]byte) (l login, err error) {
	values, known := map[string]string{}, false
	for _, key := range slices.Sorted(maps.Keys(secret)) {
		// Editors add a byte order mark, or a final newline.
		values[fold(key)] = strings.TrimRight(strings.TrimPrefix(string(secret[key]), "\ufeff"), "\r\n")
	}
	get := func(keys ...string) (value string) {
		for _, key := range keys {
			value = cmp.Or(value, values[fold(key)])
		}
		known = known || value != ""
		return value
	}
	l = login{
		username: get("username", "user"), password: get("password", "passwordFromEnv"),
		token: get("token"), creds: get("creds", "nats.creds"),
	}
	ca := get("ca.crt", "ca", "caCert")
	cert, key := get("tls.crt", "cert", "userCert"), get("tls.key", "key", "userKey")
	mode, enabled := fold(get("sasl", "authMode")), fold(get("tls"))
	if broker.Type.HasURL() {
		address := get("url", "uri", "connection_string", "address", "host")
		if err := l.readServers(broker, address, get("port")); err != nil {
			return l, err
		} else if l.servers[0].TLS {
			enabled = "true"
		}
	}

	switch mechanism := strings.TrimPrefix(mode, "sasl"); mechanism {
	case "":
		if l.username != "" {
			l.mechanism = saslPlain
		}
	case "none":
	case saslPlain, "plaintext":
		l.mechanism = saslPlain
	case "ssl", "sslplain":
		l.mechanism, enabled = saslPlain, "true"
	case scram256, scram512:
		l.mechanism = mechanism
	default:
		return l, errors.New("has a sasl that gitfn does not know; " +
			"set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or none")
	}
	switch {
	case broker.SecretRef != nil && !known:
		return l, errors.New("has no key that a broker can use; " +
			"set username and password, token, creds, ca.crt, or tls.crt and tls.key")
	case l.username != "" && l.password == "",
		l.username == "" && (l.mechanism != "" || l.password != "" && broker.Type != v1.Redis):
		return l, errors.New("needs both username and password; set what is missing")
	case broker.Type != v1.NATS && l.password == "" && l.token+l.creds != "":
		return l, errors.New("has a token or creds, which are for NATS; set username and password")
	case !slices.Contains([]string{"", "enable", "true", "disable", "false"}, enabled):
		return l, errors.New("has a tls that is neither enable nor disable; set one of those")
	case broker.TLS || enabled == "enable" || enabled == "true" || enabled == "" && ca+cert+key != "":
		l.tls, err = tlsConfig(ca, cert, key)
	}
	return l, err
}

// readServers takes the trigger's addresses, or else the Secret's. A login in the Secret's
// URL counts either way, unless the Secret has one in keys of its own.
func (l *login) readServers(broker *v1.Broker, url, port string) error {
	if port != "" && url != "" && !strings.Contains(url, ":") {
		url = net.JoinHostPort(url, port)
	}
	inSecret, err := specs.ParseBrokerAddress(broker.Type, url)
	if l.password == "" {
		l.username, l.password = cmp.Or(l.username, inSecret.Username), inSecret.Password
	}
	for _, server := range broker.Servers {
		address, _ := specs.ParseBrokerAddress(broker.Type, server) // It was checked with the trigger.
		// If the Secret's URL asks for TLS, never send its password without.
		address.TLS = address.TLS || inSecret.TLS
		l.servers = append(l.servers, address)
	}
	switch {
	case len(l.servers) > 0:
	case url == "":
		return errors.New("has no url, and the trigger has no broker.servers; set one of the two")
	case err != nil:
		return fmt.Errorf("has a url that is %w", err)
	default:
		l.servers = []specs.BrokerAddress{inSecret}
	}
	return nil
}

func tlsConfig(ca, cert, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("has no certificate in ca.crt; set it to a PEM file")
		}
	}
	if cert+key != "" {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return nil, errors.New("has a tls.crt and a tls.key that are no pair; " +
				"set both to PEM files, the key without a passphrase")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
