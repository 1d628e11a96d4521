package kube

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/wire"
)

// Outage marks the error of a call to the API server as a wire.Outage, which is worth a retry.
// It leaves a refusal as it is: that is any status below 500, except for 429.
func Outage(err error) error {
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if code := answer.Status().Code; code < http.StatusInternalServerError && code != http.StatusTooManyRequests {
			return err
		}
	}
	return wire.Outage(err)
}
