package up

import (
	"fmt"
	"net"

	"github.com/spf13/pflag"

	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/cmd/gitfn/internal/systemd"
)

// listeners are those of `gitfn up`. http is nil unless it serves a domain.
type listeners struct{ public, admin, http net.Listener }

func (o *Options) servesHTTP() bool {
	return len(o.https.config.Domains) > 0 && o.https.httpListen != ""
}

// addresses lists where the command line says to listen.
func (o *Options) addresses(flags *pflag.FlagSet) []systemd.Address {
	addresses := []systemd.Address{
		{Flag: "--listen", Value: o.listen, Given: flags.Changed("listen")},
		{Flag: "--admin-listen", Value: o.adminListen, Given: flags.Changed("admin-listen"), Private: true},
	}
	if o.servesHTTP() {
		http := systemd.Address{
			Flag:  "--http-listen",
			Value: o.https.httpListen,
			Given: flags.Changed("http-listen"),
		}
		addresses = append(addresses, http)
	}
	return addresses
}

// openListeners opens each listener that systemd has not passed.
func (o *Options) openListeners() (l listeners, err error) {
	open := func(address, flag string) (net.Listener, error) {
		if activated := o.activated[flag]; activated != nil {
			return activated, nil
		}
		return local.Listen(address, flag)
	}
	if l.public, err = open(o.listen, "--listen"); err == nil {
		l.admin, err = open(o.adminListen, "--admin-listen")
	}
	if err == nil && o.servesHTTP() {
		if l.http, err = open(o.https.httpListen, "--http-listen"); err != nil {
			err = fmt.Errorf("%w, or an empty one for none", err)
		}
	}
	if err != nil {
		l.close()
	}
	return l, err
}

func (l listeners) close() {
	for _, listener := range []net.Listener{l.public, l.admin, l.http} {
		if listener != nil {
			_ = listener.Close() // Its server has usually closed it already.
		}
	}
}
