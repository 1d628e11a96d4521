package objects

import (
	"context"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// identify gives a call its caller's rights, or refuses it.
func (s *server) identify(c *call) error {
	scheme, token, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	isBearer, isAdmin := strings.EqualFold(scheme, "Bearer") && token != "", wire.TokenMatches(token, s.Token)
	c.may = func(string) error { return nil }
	switch {
	case scheme == ticketScheme && c.Method == http.MethodPost && c.URL.Path == archivePath &&
		isNamespace(c.namespace):
		err := s.own.kube.Delete(c.Context(), ticketPackage(c.namespace, token))
		if apierrors.IsNotFound(err) {
			return wire.Errorf(http.StatusUnauthorized, "the ticket is wrong, or has been used")
		}
		return err
	case s.CallersRights && isBearer && !isAdmin:
		return s.actAs(c, token)
	case s.CallersRights:
		return wire.Errorf(http.StatusUnauthorized,
			"on a cluster, this API takes a Kubernetes token and none of gitfn's; `kubectl create token` prints one")
	case isBearer && isAdmin:
		c.store = s.own
		return nil
	}
	return wire.Errorf(http.StatusUnauthorized,
		"missing or wrong token; `gitfn token`, without --repo, prints the right one")
}

// actAs makes every request for the call with the caller's token, so that the API
// server checks the caller's rights.
func (s *server) actAs(c *call, token string) error {
	config := rest.AnonymousClientConfig(s.REST)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	httpClient := &http.Client{Transport: wire.WithHeader(s.anonymous, "Authorization", "Bearer "+token)}
	reviews, err := authorization.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return err
	}
	may := func(verb string, kind *kinds.Kind, namespace string) error {
		question := &authorizationv1.SelfSubjectAccessReview{}
		question.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: verb, Group: v1.GroupVersion.Group, Resource: kind.Resource,
			Namespace: namespace, Name: c.PathValue("name"),
		}
		review, err := reviews.SelfSubjectAccessReviews().Create(c.Context(), question, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return wire.Errorf(http.StatusForbidden,
				"forbidden: you need the right to %s %s in the namespace %s", verb, kind.Resource,
				namespace)
		}
		return refusal(err)
	}
	c.may = func(verb string) error { return may(verb, kinds.Package, c.namespaceOrDefault()) }
	// Any known user may ask for an access review, so this refuses an invalid token
	// before anything else is revealed.
	if err := c.may("get"); err != nil && wire.StatusOf(err) != http.StatusForbidden {
		return err
	}
	if c.store, err = newStore(config, httpClient); err != nil {
		return err
	}
	c.store.admit = func(ctx context.Context, object Object) error {
		// The errors of admit reveal the namespace's grants and archives, so the
		// right to write is checked first.
		verb := map[string]string{http.MethodPost: "create", http.MethodPut: "update"}[c.Method]
		if err := may(verb, kinds.Of(object), object.GetNamespace()); err != nil {
			return err
		}
		return s.admit(ctx, object)
	}
	return nil
}
