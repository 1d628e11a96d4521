package protocol

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/wire"
)

// Headers that the router sets on a function's request. The first three are on the response too.
const (
	RevisionHeader  = "X-Gitfn-Revision"
	RequestIDHeader = "X-Request-Id"
	// VersionHeader also tells an instance that a request is for the function:
	// only a request without it can be a control call.
	VersionHeader = "X-Gitfn-Version"
	// LimitHeader carries requestsPerInstance, which can change while an instance
	// lives. The instance makes requests beyond it wait.
	LimitHeader = "X-Gitfn-Limit"
	// NoWaitHeader asks a pod that is at that limit to refuse the request instead,
	// with 429, UndeliveredHeader and no body. It may be full of other routers' requests.
	NoWaitHeader = "X-Gitfn-No-Wait"
)

// Headers of calls to the router's internal listener.
const (
	// ChannelHeader and SequenceHeader make a router that is behind wait briefly.
	ChannelHeader  = "X-Gitfn-Channel"
	SequenceHeader = "X-Gitfn-Sequence"
	// ReferenceHeader is a trigger's v1.FunctionReference, as JSON. The router resolves
	// it within that Channel, or among the loose objects, instead of the name in the path.
	ReferenceHeader = "X-Gitfn-Reference"
	// ReleaseHeader, with ChannelHeader, sends a call to that Release, which is the
	// Channel's candidate or its live one. A router that does not know it yet waits briefly.
	ReleaseHeader = "X-Gitfn-Release"
	// CallerHeader, NAMESPACE/NAME, marks a call that a function made through
	// $GITFN_URL. It is matched against the routes of the caller's Repository,
	// and can reach nothing else.
	CallerHeader = "X-Gitfn-Caller"
	// UndeliveredHeader is on an error of the router's own if the function never
	// got the request, so that sending it again is safe. It is also on the 401 with
	// which a pod refuses another's token, and never on a function's own answer.
	UndeliveredHeader = "X-Gitfn-Undelivered"
)

// FunctionsPrefix starts every FunctionPath.
const FunctionsPrefix = "/functions/"

// FunctionPath is where the internal listener serves a function, routed or not.
// What follows it is the path that the function sees.
func FunctionPath(function types.NamespacedName) string { return FunctionsPrefix + function.String() }

// RoutesPrefix goes before a path to have the routes of the Release in ReleaseHeader
// match it: Internal ones too, and whatever their host, unless the request names one.
const RoutesPrefix = "/routes"

// TopicsPath follows $GITFN_URL to give $GITFN_TOPICS_URL.
const TopicsPath = "/.gitfn/topics"

// Router is the client of a router's internal listener.
type Router struct{ *wire.Client }

// Any returns the client itself, as the only router that it knows.
func (r Router) Any() Router { return r }

// AwaitSequence returns once the router serves a Channel at that sequence or a later one.
func (r Router) AwaitSequence(ctx context.Context, channel string, sequence int64) error {
	path := "/channels/" + url.PathEscape(channel) + "/" + strconv.FormatInt(sequence, 10)
	return r.Call(ctx, http.MethodGet, path, nil, nil)
}

// EscapePath escapes what would end a path and query that a user wrote, and leaves the rest as it is.
func EscapePath(path string) string { return strings.NewReplacer(" ", "%20", "#", "%23").Replace(path) }
