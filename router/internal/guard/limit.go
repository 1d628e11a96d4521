package guard

import (
	"cmp"
	"hash/maphash"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// seed is secret, so that nobody can choose a name that shares another's budget.
var seed = maphash.MakeSeed()

type limit struct {
	budgets   *budgets
	namespace string
	// id is a hash of the route and the limit's numbers, so that a changed limit gets new
	// buckets.
	id       uint64
	by       v1.RateKey
	rate     rate.Limit
	burst    int
	exceeded error
}

func newLimit(b *budgets, namespace string, route uint64, spec *v1.RateLimit) *limit {
	l := &limit{
		budgets:   b,
		namespace: namespace,
		by:        cmp.Or(spec.By, v1.ByClient),
		burst:     int(*cmp.Or(spec.Burst, &spec.Requests)),
		rate:      rate.Limit(float64(spec.Requests) / spec.Per.Or(time.Second).Seconds()),
		exceeded: wire.Errorf(http.StatusTooManyRequests,
			"the route's rate limit of %d per %s is reached; try again later", spec.Requests, cmp.Or(spec.Per, "1s")),
	}
	l.id = maphash.Comparable(seed, [3]uint64{route, uint64(l.burst), math.Float64bits(float64(l.rate))})
	return l
}

// take spends one request of a caller's budget. A caller without a subject counts by its address.
func (l *limit) take(client netip.Addr, subject string, answer http.Header) error {
	key := [2]uint64{l.id}
	switch {
	case l.by == v1.ByRoute:
	case subject != "":
		key[1] = maphash.String(seed, subject)
	case client.Is6(): // One IPv6 host usually has a whole /64.
		key[1] = maphash.Comparable(seed, netip.PrefixFrom(client, 64).Masked())
	default:
		key[1] = maphash.Comparable(seed, client)
	}

	l.budgets.mu.Lock()
	defer l.budgets.mu.Unlock()
	bucket, now := l.budgets.bucket(l.namespace, key, l.rate, l.burst), time.Now()
	if bucket.AllowN(now, 1) {
		return nil
	}
	wait := math.Ceil((1 - bucket.TokensAt(now)) / float64(l.rate))
	answer.Set("Retry-After", strconv.FormatInt(int64(max(wait, 1)), 10))
	return l.exceeded
}
