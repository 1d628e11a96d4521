package guard

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-jose/go-jose/v4"
)

const (
	// maxKeys bounds the signatures that one forged token can have a router check.
	maxKeys = 32
	// minSharedBytes is what HS256 asks for. A shorter key can be guessed from any token.
	minSharedBytes         = 32
	minRSABits, maxRSABits = 2048, 8192
)

// tidy removes what editors and `echo` add.
func tidy(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))) }

func parseShared(text []byte) ([]jose.JSONWebKey, error) {
	switch key := tidy(text); {
	case len(key) < minSharedBytes:
		return nil, fmt.Errorf("is shorter than %d bytes; make one with `openssl rand -hex 32`", minSharedBytes)
	case bytes.Contains(key, []byte("-----BEGIN")) || key[0] == '{' && json.Valid(key):
		return nil, errors.New(
			"looks like a public key, with which anybody could sign; name the Secret in publicKeySecretRef")
	case !utf8.Valid(text): // A binary key is not trimmed, since any byte can be part of it.
		return []jose.JSONWebKey{{Key: text}}, nil
	default:
		return []jose.JSONWebKey{{Key: key}}, nil
	}
}

func parsePublic(text []byte) (keys []jose.JSONWebKey, err error) {
	if text = tidy(text); bytes.HasPrefix(text, []byte("{")) {
		return parseJWKS(text)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		var key jose.JSONWebKey
		switch block.Type {
		case "PUBLIC KEY":
			key.Key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			key.Key, err = x509.ParsePKCS1PublicKey(block.Bytes)
		case "CERTIFICATE":
			var certificate *x509.Certificate
			if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
				key.Key = certificate.PublicKey
			}
		}
		if err == nil && verifies(key) {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return nil, errors.New(
			"has no public key; write an RSA key of 2048 to 8192 bits, or an EC or Ed25519 one, as `openssl pkey -pubout` prints it")
	}
	return keys, nil
}

var errNotJWKS = errors.New(
	`is not a JWKS with a public key for signatures; it should look like {"keys": [{"kty": …}]}`)

func parseJWKS(text []byte) ([]jose.JSONWebKey, error) {
	keys, _ := listedKeys(text)
	if len(keys) == 0 {
		return nil, errNotJWKS
	} else if len(keys) > maxKeys {
		return nil, errTooManyKeys
	}
	return keys, nil
}

var errTooManyKeys = fmt.Errorf("has more than the limit of %d keys; remove old ones", maxKeys)

// listedKeys passes over keys that are of an unknown kind or for another use, as RFC 7517 asks.
// Some servers write an empty set as {"keys": null}, or as {}.
func listedKeys(text []byte) (keys []jose.JSONWebKey, isJWKS bool) {
	var set map[string]json.RawMessage
	var listed []json.RawMessage
	// The decoder's errors are not passed on, as they could quote what some server has answered.
	if json.Unmarshal(tidy(text), &set) != nil || set == nil {
		return nil, false
	}
	if len(set) > 0 && json.Unmarshal(set["keys"], &listed) != nil {
		return nil, false
	}
	keys = []jose.JSONWebKey{}
	for _, raw := range listed {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && (key.Use == "" || key.Use == "sig") && verifies(key) {
			keys = append(keys, key)
		}
	}
	return keys, true
}

// verifies reports whether a key is a public one that is fit to verify signatures.
func verifies(key jose.JSONWebKey) bool {
	if key, ok := key.Key.(*rsa.PublicKey); ok {
		return key.N.BitLen() >= minRSABits && key.N.BitLen() <= maxRSABits
	}
	return key.IsPublic()
}
