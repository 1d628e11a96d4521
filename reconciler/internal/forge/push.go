package forge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
)

// maxPushBytes bounds the webhooks that are read for their pushes. Only that of a reset
// matters, which lists no new commits and so is small.
const maxPushBytes = 256 << 10

// Push is a webhook's word that a ref has been set to a commit.
type Push struct {
	// Ref is a full name, or empty if the webhook has none.
	Ref string
	// Hashes has the new commit. For an annotated tag, it can have the tag's own hash too.
	Hashes []string
}

// payload has the fields in which git hosts say where a ref now points. Where it
// pointed before is left out: that is just what a stale replica would name.
type payload struct {
	// GitHub, GitLab, Gitea and Forgejo.
	Ref         string `json:"ref"`
	After       string `json:"after"`
	CheckoutSHA string `json:"checkout_sha"`
	HeadCommit  struct {
		ID string `json:"id"`
	} `json:"head_commit"`
	// Bitbucket Data Center.
	Changes []struct {
		RefID string `json:"refId"`
		Ref   struct {
			ID string `json:"id"`
		} `json:"ref"`
		ToHash string `json:"toHash"`
	} `json:"changes"`
	// Bitbucket Cloud.
	Push struct {
		Changes []struct {
			New struct {
				Type   string `json:"type"`
				Name   string `json:"name"`
				Target struct {
					Hash string `json:"hash"`
				} `json:"target"`
			} `json:"new"`
		} `json:"changes"`
	} `json:"push"`
}

// pushesOf returns the pushes that a webhook's body tells of.
// It returns none for a body that it cannot read.
func pushesOf(body []byte) (pushes []Push) {
	if bytes.HasPrefix(body, []byte("payload=")) {
		form, _ := url.ParseQuery(string(body))
		body = []byte(form.Get("payload"))
	}
	var p payload
	_ = json.Unmarshal(body, &p) // A field of another type is skipped, and the rest is still read.
	add := func(ref string, hashes ...string) {
		if hashes[0] != "" {
			pushes = append(pushes, Push{ref, slices.DeleteFunc(hashes, func(hash string) bool { return hash == "" })})
		}
	}
	add(p.Ref, p.After, p.CheckoutSHA, p.HeadCommit.ID)
	for _, change := range p.Changes {
		add(cmp.Or(change.Ref.ID, change.RefID), change.ToHash)
	}
	for _, change := range p.Push.Changes {
		prefix := "refs/tags/"
		if change.New.Type == "branch" {
			prefix = "refs/heads/"
		}
		add(prefix+change.New.Name, change.New.Target.Hash)
	}
	return pushes
}

// bodyStart keeps the first maxPushBytes that are written to it.
type bodyStart []byte

func (b *bodyStart) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxPushBytes-len(*b))]...)
	return len(p), nil
}
