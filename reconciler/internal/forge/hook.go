package forge

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxHookAge bounds the timestamp of a hook that has one, either way.
const maxHookAge = 5 * time.Minute

// digestHeaders hold an HMAC of the body in hex, after "ALGORITHM=" unless that is SHA-256.
// Hosts send several, and the first that is there counts.
var digestHeaders = []string{
	"X-Forgejo-Signature", "X-Gitea-Signature", "X-Hub-Signature-256", "X-Hub-Signature", "X-Signature",
}

var algorithms = map[string]func() hash.Hash{
	"sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384,
	"sha512": sha512.New,
}

// proof is a claim that a body has one of some sums.
type proof struct {
	mac  hash.Hash
	sums [][]byte
}

// authentic reports whether a webhook's sender knows the secret. It compares in
// constant time, keeps none of the body, and fails only if that cannot be read.
func authentic(header http.Header, body io.Reader, secret string, now time.Time) (bool, error) {
	proofs := slices.Concat(digestProof(header, secret), standardProof(header, secret, now))
	macs := []io.Writer{io.Discard}
	for _, p := range proofs {
		macs = append(macs, p.mac)
	}
	if _, err := io.Copy(io.MultiWriter(macs...), body); err != nil || secret == "" {
		return false, err
	}
	// GitLab's older way sends the secret itself. Hashes keep its length hidden too.
	got, want := sha256.Sum256([]byte(header.Get("X-Gitlab-Token"))), sha256.Sum256([]byte(secret))
	signed := hmac.Equal(got[:], want[:])
	for _, p := range proofs {
		right := p.mac.Sum(nil)
		signed = signed || slices.ContainsFunc(p.sums, func(sum []byte) bool { return hmac.Equal(sum, right) })
	}
	return signed, nil
}

func digestProof(header http.Header, secret string) []proof {
	i := slices.IndexFunc(digestHeaders, func(name string) bool { return header.Get(name) != "" })
	if i < 0 {
		return nil
	}
	name, digits, named := strings.Cut(header.Get(digestHeaders[i]), "=")
	if !named {
		name, digits = "sha256", name
	}
	sum, err := hex.DecodeString(digits)
	if err != nil || algorithms[name] == nil {
		return nil
	}
	return []proof{{hmac.New(algorithms[name], []byte(secret)), [][]byte{sum}}}
}

// standardProof reads the headers of Standard Webhooks, which GitLab sends for a signing token.
func standardProof(header http.Header, secret string, now time.Time) []proof {
	stamp := header.Get("Webhook-Timestamp")
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > maxHookAge {
		return nil
	}
	key := []byte(secret)
	if encoded, ok := strings.CutPrefix(secret, "whsec_"); ok {
		if key, err = base64.StdEncoding.DecodeString(encoded); err != nil || len(key) == 0 {
			return nil
		}
	}
	p := proof{mac: hmac.New(sha256.New, key)}
	p.mac.Write([]byte(header.Get("Webhook-Id") + "." + stamp + "."))
	for signature := range strings.FieldsSeq(strings.Join(header.Values("Webhook-Signature"), " ")) {
		if encoded, ok := strings.CutPrefix(signature, "v1,"); ok {
			if sum, err := base64.StdEncoding.DecodeString(encoded); err == nil {
				p.sums = append(p.sums, sum)
			}
		}
	}
	return []proof{p}
}
