package replicas

import (
	"net/http"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

func TestTrafficComesFromEveryRouterThatAnswers(t *testing.T) {
	serves := func(w http.ResponseWriter, _ *http.Request) {
		wire.WriteJSON(w, http.StatusOK, []protocol.Traffic{{Requests: 1}})
	}
	all := []replica{
		router(t, "a", true, serves), router(t, "stopping", false, serves),
		router(t, "dead", true, nil), router(t, "broken", true, refuses),
	}
	routers := &Routers{
		service: protocol.Router{Client: wire.Dial("", "token")},
		list:    func() []replica { return all },
	}
	traffic, err := routers.TakeTraffic(t.Context())
	if len(traffic) != 2 || err == nil || !strings.HasPrefix(err.Error(), "broken: ") {
		t.Errorf("got %v and %v; want the traffic of two, and the error of the broken one", traffic, err)
	}
}
