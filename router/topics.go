package router

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
)

// publishTime is how long a function has to send a message's body.
const publishTime = time.Minute

// serveTopic answers a function's request to $GITFN_TOPICS_URL. rest is the escaped topic.
func (rt *router) serveTopic(req *request, caller types.NamespacedName, rest string) {
	req.function, req.instanceAt = caller, req.start
	err := rt.publishFor(req, caller, rest)
	// Publishing is not a request to the function, so the function's metrics must not count it.
	req.function = types.NamespacedName{}
	if err != nil {
		req.fail(err)
		return
	}
	req.status = http.StatusNoContent
	req.w.WriteHeader(req.status)
}

func (rt *router) publishFor(req *request, caller types.NamespacedName, rest string) error {
	if req.Method != http.MethodPost {
		req.w.Header().Set("Allow", http.MethodPost)
		return wire.Errorf(http.StatusMethodNotAllowed, "publish with POST $GITFN_TOPICS_URL/TOPIC")
	}
	topic, _ := url.PathUnescape(rest) // net/http has refused a bad escape.
	body, release, err := rt.readWhole(req, publishTime)
	if err != nil {
		return err
	}
	defer release()
	header := proxy.RequestHeader(req.Request)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return describesClient(name) })

	// The caller's name is authenticated, so its suffix can be trusted to name its preview.
	_, channel, _ := strings.Cut(caller.Name, "@")
	topics := protocol.Topics{Namespace: caller.Namespace, Channel: channel}
	message := protocol.Message{Topic: topic, Header: header, Body: body}
	err = askQueue(req.Context(), func() error { return rt.queue.Publish(req.Context(), topics, message) })
	if err == nil || wire.StatusOf(err) < http.StatusInternalServerError {
		return err
	}
	req.w.Header().Set("Retry-After", "5")
	return wire.Errorf(http.StatusServiceUnavailable, "%v", err)
}

// describesClient reports whether HTTP clients add a header by themselves. Such a header is not
// stored with a message.
func describesClient(name string) bool {
	return name == "Accept" || name == "User-Agent" ||
		strings.HasPrefix(name, "Accept-") || strings.HasPrefix(name, "Sec-Fetch-")
}
