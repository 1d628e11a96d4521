package queue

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

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/brokers"
)

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// certificate returns one that serves as authority, server and client, and a configuration for either end.
func certificate() (cert, key string, config *tls.Config) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = rand.Text()
	cert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: got(x509.CreateCertificate(rand.Reader, template, template, public, private))}))
	key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: got(x509.MarshalPKCS8PrivateKey(private))}))
	config = got(tlsConfig(cert, cert, key))
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	return cert, key, config
}

// signedCertificate returns one for either end, and its authority. Erlang refuses one that signed itself.
func signedCertificate(name string) (ca, cert, key string) {
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	ca, _, config := certificate()
	authority := config.Certificates[0]
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotBefore: authority.Leaf.NotBefore, NotAfter: authority.Leaf.NotAfter, IPAddresses: authority.Leaf.IPAddresses}
	template.Subject.CommonName = name
	signed := got(x509.CreateCertificate(rand.Reader, template, authority.Leaf, public, authority.PrivateKey))
	return ca, encode("CERTIFICATE", signed), encode("PRIVATE KEY", got(x509.MarshalPKCS8PrivateKey(private)))
}

// begin starts a trigger that logs in with the Secret.
func begin(t *testing.T, b brokers.Broker) *rig {
	w, broker := newRig(t), b.Spec()
	broker.SecretRef = &v1.SecretReference{Name: "login"}
	b.Create("in")
	w.push(spec{Broker: broker})
	w.start()
	return w
}

// wantIn checks that a Secret lets a new message through.
func (w *rig) wantIn(b brokers.Broker, secret map[string]string) {
	w.Helper()
	w.setSecret(secret)
	body := rand.Text()
	b.Send("in", brokers.Message{Body: body})
	w.await(body, 1)
	w.awaitProblem("")
}

func (w *rig) wantOut(problem string, secret map[string]string) {
	w.Helper()
	w.setSecret(secret)
	if w.awaitProblem(problem); strings.Contains(w.problem(), "hunter2") {
		w.Errorf("the status has the password: %s", w.problem())
	}
}

func TestNATSLoginsRotate(t *testing.T) {
	t.Parallel()
	cert, key, config := certificate()
	file := filepath.Join(t.TempDir(), "pem")
	b := brokers.StartNATS(t, "authorization {user: ada, password: one}", nats.UserInfo("ada", "one"))
	w := begin(t, b)
	w.awaitProblem("the Secret login does not exist")
	w.wantOut("Authorization Violation", map[string]string{"username": "ada", "password": "hunter2"})
	w.wantIn(b, map[string]string{"username": "ada", "password": "one\r\n"})

	w.must(os.WriteFile(file, []byte(cert+key), 0o600))
	b.Stop()
	b.Config = fmt.Sprintf("authorization {token: two}\ntls {cert_file: %q, key_file: %[1]q, ca_file: %[1]q, verify: true}", file)
	b.Login = []nats.Option{nats.Token("two"), nats.Secure(config)}
	b.Start()
	w.wantOut("unknown authority", map[string]string{"token": "hunter2"})
	w.wantIn(b, map[string]string{"token": "two", "ca.crt": "\ufeff" + strings.ReplaceAll(cert, "\n", "\r\n"), "tls.crt": cert, "tls.key": key})
}

func TestNATSCreds(t *testing.T) {
	t.Parallel()
	operator, system, account, user := got(nkeys.CreateOperator()), got(nkeys.CreateAccount()), got(nkeys.CreateAccount()), got(nkeys.CreateUser())
	claims := jwt.NewAccountClaims(got(account.PublicKey()))
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: -1, Streams: -1, Consumer: -1}
	creds := got(jwt.FormatUserConfig(got(jwt.NewUserClaims(got(user.PublicKey())).Encode(account)), got(user.Seed())))
	b := brokers.StartNATS(t, fmt.Sprintf("operator: %q\nresolver: MEMORY\nsystem_account: %s\nresolver_preload {%[2]s: %q, %s: %q}",
		got(jwt.NewOperatorClaims(got(operator.PublicKey())).Encode(operator)),
		got(system.PublicKey()), got(jwt.NewAccountClaims(got(system.PublicKey())).Encode(operator)),
		claims.Subject, got(claims.Encode(operator))), nats.UserCredentialBytes(creds))
	w := begin(t, b)
	w.wantOut("cannot connect", map[string]string{"creds": "hunter2"})
	w.wantIn(b, map[string]string{"creds": string(creds)})
}

func TestKafkaLoginsRotate(t *testing.T) {
	t.Parallel()
	cert, key, config := certificate()
	b := brokers.StartKafka(t, []kfake.Opt{
		kfake.TLS(config), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "ada", "one"), kfake.Superuser("SCRAM-SHA-256", "bob", "two"), kfake.Superuser("SCRAM-SHA-512", "eve", "three"),
	}, kgo.DialTLSConfig(config), kgo.SASL(plain.Auth{User: "ada", Pass: "one"}.AsMechanism()))
	w := begin(t, b)
	for _, secret := range []map[string]string{
		{"username": "ada", "password": "one", "ca.crt": cert, "tls.crt": cert, "tls.key": key},
		{"sasl": "scram_sha256", "username": "bob", "password": "two", "tls": "enable", "ca": cert, "cert": cert, "key": key},
		{"sasl": "SCRAM-SHA-512", "username": "eve", "password": "three", "caCert": cert, "userCert": cert, "userKey": key},
	} {
		w.wantOut("unknown authority", map[string]string{"username": "ada", "password": "hunter2", "tls": "enable"})
		w.wantIn(b, secret)
	}
	w.wantOut("cannot connect", map[string]string{"username": "ada", "password": "hunter2", "ca": cert, "cert": cert, "key": key})
}

func TestSecretsThatCannotWork(t *testing.T) {
	for want, secret := range map[string]map[string]string{
		"has no key that a broker can use": {"pasword": "hunter2"},
		"needs both username and password": {"password": "hunter2"},
		"has a sasl that":                  {"sasl": "hunter2"},
		"has a tls that":                   {"tls": "hunter2"},
		"which are for NATS":               {"token": "hunter2"},
		"no certificate in ca.crt":         {"ca.crt": "hunter2"},
		"are no pair":                      {"tls.key": "hunter2"},
	} {
		_, err := readLogin(&v1.Broker{Type: v1.Kafka, SecretRef: &v1.SecretReference{}}, secretData(secret))
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%v: got %q, want %q", secret, text, want)
		}
	}
}
