package backlog

import (
	"context"
	"errors"
	"strings"
	"time"
)

// noteKeys records that an idempotency key may have been stored at a time.
func (b *Backlog) noteKeys(stored time.Time) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	if until := stored.Add(day); until.After(b.keysUntil) {
		b.keysUntil = until
	}
}

// siblings returns the other Backlogs of b's Repository or preview that may hold idempotency keys.
func (b *Backlog) siblings() (found []*Backlog) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	now := time.Now()
	for owner, other := range b.store.backlogs {
		if owner.Function = b.Owner.Function; owner == b.Owner && other != b && other.keysUntil.After(now) {
			found = append(found, other)
		}
	}
	return found
}

// lookUpInSiblings returns the ID that another function's Backlog has for a call's key, or "".
// A key belongs to its URL, and a commit may have renamed the function or pointed the URL at another.
func (b *Backlog) lookUpInSiblings(ctx context.Context, call waiter) (string, error) {
	if !b.store.listed.Load() {
		if _, err := b.store.List(ctx); err != nil {
			return "", err
		}
	}
	for _, other := range b.siblings() {
		stream, err := other.open(ctx)
		if err != nil {
			return "", err
		}
		subject := other.prefix + strings.TrimPrefix(call.key, b.prefix)
		if id, err := lookUp(ctx, stream, subject, call.body); id != "" || errors.Is(err, errOtherBody) {
			return id, err
		} else if err != nil {
			return "", other.invalidateOn(err)
		}
	}
	return "", nil
}
