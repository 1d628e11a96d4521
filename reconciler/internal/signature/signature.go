// Package signature checks a commit's OpenPGP or SSH signature against a list of public keys.
package signature

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// clockSkew is how far a signer's clock may be ahead.
const clockSkew = 5 * time.Minute

const badSignature = "has a signature that does not match it; sign it again with `git commit --amend -S`"

// Refusal returns why a commit's signature does not do, as words that follow "the commit",
// or "" if it does. commit is the object as git stores it. A key must be good at the time now,
// since a commit's own date is whatever its maker says.
func (s *Signers) Refusal(commit []byte, now time.Time) string {
	switch signed, signature := splitSignature(commit); {
	case commit == nil:
		return "has uncommitted edits, which nobody has signed; commit them with `git commit -S`"
	case len(signature) == 0:
		return "is not signed; sign it with a listed key: `git commit --amend -S`"
	case bytes.HasPrefix(signature, []byte("-----BEGIN SSH SIGNATURE-----")):
		return s.refuseSSH(signed, signature, now)
	case bytes.HasPrefix(signature, []byte("-----BEGIN PGP ")):
		return s.refusePGP(signed, signature, now)
	}
	return "has a signature of a kind that gitfn cannot check; sign it with OpenPGP or SSH"
}

// splitSignature takes the gpgsig header out of a commit's bytes. What is left is what was signed.
func splitSignature(commit []byte) (signed, signature []byte) {
	inHeaders, inSignature := true, false
	for line := range bytes.Lines(commit) {
		inHeaders = inHeaders && line[0] != '\n'
		if rest, ok := bytes.CutPrefix(line, []byte("gpgsig ")); ok && inHeaders && signed != nil &&
			signature == nil {
			signature, inSignature = append(signature, rest...), true
		} else if inSignature = inSignature && line[0] == ' '; inSignature {
			signature = append(signature, line[1:]...)
		} else {
			signed = append(signed, line...)
		}
	}
	return signed, signature
}

func unlisted(key string) string {
	return fmt.Sprintf("is signed by %s, which is not listed; "+
		"sign it with a listed key, or add that one to the Secret", key)
}

func unfit(key, why string) string {
	return fmt.Sprintf("is signed by %s, which %s; sign it with another key, or update the Secret", key, why)
}

func (s *Signers) refuseSSH(signed, armored []byte, now time.Time) string {
	signature, err := sshsig.Unarmor(armored)
	if err != nil || sshsig.Verify(bytes.NewReader(signed), signature, signature.PublicKey, signature.HashAlgorithm, "git") != nil {
		return badSignature
	}
	if _, ok := signature.PublicKey.(*ssh.Certificate); ok {
		return "is signed with an SSH certificate, which gitfn cannot check; sign it with a listed key"
	}
	name := "the SSH key " + ssh.FingerprintSHA256(signature.PublicKey)
	why, good := unlisted(name), false
	for _, signer := range s.ssh {
		switch {
		case !bytes.Equal(signer.key.Marshal(), signature.PublicKey.Marshal()):
		case signer.revoked:
			return unfit(name, "is revoked")
		case !signer.forGit:
			why = unfit(name, "is not listed for signing commits")
		case !signer.before.IsZero() && now.After(signer.before):
			why = unfit(name, "has expired")
		case now.Before(signer.after):
			why = unfit(name, "is not valid yet")
		default:
			good = true
		}
	}
	if good {
		return ""
	}
	return why
}

func (s *Signers) refusePGP(signed, armored []byte, now time.Time) string {
	block, err := armor.Decode(bytes.NewReader(armored))
	if err != nil {
		return badSignature
	}
	first, _ := packet.Read(block.Body)
	signature, ok := first.(*packet.Signature)
	if !ok || signature.IssuerKeyId == nil {
		return badSignature
	}
	name := fmt.Sprintf("the OpenPGP key %016X", *signature.IssuerKeyId)
	why, good := unlisted(name), false
	config := &packet.Config{Time: func() time.Time { return now.Add(clockSkew) }}
	// A key may be listed twice. Any copy can renew it, and any can revoke it.
	for _, entity := range s.pgp {
		_, err := openpgp.CheckArmoredDetachedSignature(openpgp.EntityList{entity},
			bytes.NewReader(signed), bytes.NewReader(armored), config)
		switch {
		case err == nil:
			good = true
		case errors.Is(err, pgperrors.ErrUnknownIssuer):
		case errors.Is(err, pgperrors.ErrKeyRevoked):
			return unfit(name, "is revoked")
		case errors.Is(err, pgperrors.ErrKeyExpired):
			why = unfit(name, "has expired")
		case errors.Is(err, pgperrors.ErrSignatureExpired):
			why = "has a signature that has expired, or is dated in the future; check the clock, and sign it again"
		default:
			why = badSignature
		}
	}
	if good {
		return ""
	}
	return why
}
