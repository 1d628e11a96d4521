package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"gitfn.dev/gitfn/internal/disk"
)

const anyPort = "127.0.0.1:0"

// access holds the API server's port and credentials. It is kept across restarts, so that copies
// of the kubeconfig stay valid.
type access struct {
	Port        int    `json:"port"`
	Token       string `json:"token"`
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

// listen opens the port that is recorded in path, or any other if that is taken.
func listen(path string) (net.Listener, *access, error) {
	a, err := loadAccess(path)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", a.address())
	if err != nil {
		if listener, err = net.Listen("tcp", anyPort); err != nil {
			return nil, nil, err
		}
	}
	if port := listener.Addr().(*net.TCPAddr).Port; port != a.Port {
		a.Port = port
		encoded, err := json.Marshal(a)
		if err == nil {
			err = disk.WriteFile(path, encoded)
		}
		if err != nil {
			return nil, nil, errors.Join(err, listener.Close())
		}
	}
	return listener, a, nil
}

func loadAccess(path string) (*access, error) {
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newAccess()
	} else if err != nil {
		return nil, err
	}
	a := &access{}
	if json.Unmarshal(encoded, a) != nil || a.Token == "" {
		return nil, fmt.Errorf("%s is damaged; delete it to get new credentials", path)
	}
	return a, nil
}

func newAccess() (*access, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Clients trust only this certificate, so an expiry would add no safety, and cause an
	// outage.
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "gitfn"},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Now().AddDate(100, 0, 0),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames:              []string{"localhost"},
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	a := &access{
		Token: rand.Text(), Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
	}
	a.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return a, err
}

func (a *access) address() string { return fmt.Sprintf("127.0.0.1:%d", a.Port) }

func (a *access) restConfig() *rest.Config {
	return &rest.Config{
		Host:               "https://" + a.address(),
		BearerToken:        a.Token,
		TLSClientConfig:    rest.TLSClientConfig{CAData: a.Certificate},
		QPS:                -1,
		DisableCompression: true,
	}
}

func (a *access) writeKubeconfig(path string) error {
	const name = "gitfn"
	encoded, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: "https://" + a.address(), CertificateAuthorityData: a.Certificate, DisableCompression: true},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: a.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return disk.WriteFile(path, encoded)
}
