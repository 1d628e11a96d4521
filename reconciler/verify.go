package reconciler

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// verify returns why a commit's signature does not do, if the Repository asks for one.
// Of the deployment, it needs only the commit.
func (d *deployment) verify(ctx context.Context) ([]v1.Problem, error) {
	keys := d.repository.Spec.Verify
	if keys == nil {
		return nil, nil
	}
	problem := func(format string, args ...any) ([]v1.Problem, error) {
		return []v1.Problem{{Message: fmt.Sprintf(format, args...)}}, nil
	}
	data, err := d.readSecret(ctx, d.repository.Namespace, &keys.SecretRef)
	if apierrors.IsNotFound(err) {
		return problem("cannot check signatures, as there is no Secret %s; make it, with the signers' public keys", keys.SecretRef.Name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the signers' keys: %w", err)
	}
	signers, err := source.ReadSigners(data)
	if err != nil {
		return problem("cannot check signatures with the Secret %s: %v", keys.SecretRef.Name, err)
	}
	if d.commit.Tree == nil { // The last read failed, and load fetches the commit again.
		if err := d.load(ctx); err != nil {
			return nil, err
		}
	}
	why, err := d.commit.Refusal(signers, time.Now())
	if err != nil {
		d.distrustTree()
		return nil, fmt.Errorf("cannot read the commit: %w", err)
	}
	if why != "" {
		return problem("commit %s %s", short(d.commit.Revision), why)
	}
	return nil, nil
}
