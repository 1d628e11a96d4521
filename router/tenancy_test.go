package router

import (
	"testing"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/live"
)

func TestRoutesWithoutAHostDoNotAnswerOnAGrantedOne(t *testing.T) {
	state := &live.State{
		Channels: map[string]*live.Channel{"main": {Live: group("1", "shop shop.example/", "login /login")}},
		Loose:    &live.Group{}, Grants: grants.Grants{{Namespace: "default", Hosts: []string{"shop.example"}}},
	}
	routes := newTable(state, &table{}, nil)
	for request, want := range map[[2]string]bool{
		{"Shop.example:80", "/"}: true, {"Shop.example:80", "/login"}: false, {"other.example", "/login"}: true,
	} {
		if got := routes.match("GET", request[0], request[1]).Found; got != want {
			t.Errorf("%s: found is %v", request, got)
		}
	}
}
