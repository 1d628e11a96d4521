package reconciler

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxSignedCommit bounds the copy of a commit that its Release keeps. A rollback fetches a larger one.
const maxSignedCommit = 64 << 10

// verify returns why a commit's signature does not do, if the Repository asks for one.
// Of the deployment, it needs only the commit.
func (d *deployment) verify(ctx context.Context) ([]v1.Problem, error) {
	if d.repository.Spec.Verify == nil {
		return nil, nil
	}
	if d.commit.Tree == nil { // The last read failed, and load fetches the commit again.
		if err := d.load(ctx); err != nil {
			return nil, err
		}
	}
	object, err := d.commit.Object()
	if err != nil {
		d.distrustTree()
		return nil, fmt.Errorf("cannot read the commit: %w", err)
	}
	if len(object) <= maxSignedCommit {
		d.signedCommit = object
	}
	return d.checkSigned(ctx, d.commit.Revision, object)
}

// checkSigned is verify for a commit as git stores it.
func (f *follower) checkSigned(ctx context.Context, revision string, object []byte) ([]v1.Problem, error) {
	keys := f.repository.Spec.Verify
	if keys == nil {
		return nil, nil
	}
	data, err := f.readSecret(ctx, f.repository.Namespace, &keys.SecretRef)
	if apierrors.IsNotFound(err) {
		return problemf("cannot check signatures, as there is no Secret %s; make it, with the signers' public keys", keys.SecretRef.Name), nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the signers' keys: %w", err)
	}
	signers, err := source.ReadSigners(data)
	if err != nil {
		return problemf("cannot check signatures with the Secret %s: %v", keys.SecretRef.Name, err), nil
	}
	if why := signers.Refusal(object, time.Now()); why != "" {
		return problemf("commit %s %s", short(revision), why), nil
	}
	return nil, nil
}
