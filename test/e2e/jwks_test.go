package e2e

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestAnIssuersLastKeyCanBeWithdrawn(t *testing.T) {
	issue := func() (jose.JSONWebKey, string) {
		public, private, err := ed25519.GenerateKey(nil)
		must(t)(nil, err)
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
		must(t)(nil, err)
		signed, err := signer.Sign([]byte(`{"sub": "ada", "iss": "login", "aud": "shop", "exp": 9999999999}`))
		must(t)(nil, err)
		token, err := signed.CompactSerialize()
		must(t)(nil, err)
		return jose.JSONWebKey{Key: public}, "Bearer " + token
	}
	key, token := issue()
	_, unknown := issue()
	var withdrawn atomic.Bool
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key}}
		if withdrawn.Load() {
			set.Keys = set.Keys[:0]
		}
		_ = json.NewEncoder(w).Encode(set)
	}))
	defer issuer.Close()
	repo := newRepo(t, "binary")
	repo.Write("ok.sh", "printf ok")
	repo.Write("app.yaml", harness.Environment("binary")+
		harness.Function("user", "binary", "ok.sh", "auth: {jwt: {jwksURL: '"+issuer.URL+"', issuer: login, audiences: [shop]}}"))
	up := serve(t, repo)
	up.WantBody("/user", "ok", "Authorization", token)

	withdrawn.Store(true)
	poll.Until(t, "the key's token is refused", func() bool {
		up.Get("/user", "Authorization", unknown) // It asks for a fetch, which otherwise comes after 5 minutes.
		return up.Get("/user", "Authorization", token).Status == http.StatusUnauthorized
	})
}
