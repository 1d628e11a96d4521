// Package systemd writes the units that run `gitfn up`, and takes the sockets that they pass to it.
package systemd

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	// Data is the service's data directory, within the one that systemd makes for it.
	Data = "/var/lib/gitfn/data"
	// Variables is the file with its environment.
	Variables = "/etc/gitfn/env"
)

const unit = `[Unit]
Description=gitfn
# The socket unit, from "gitfn service print --socket", holds callers during a restart.
# Without it, gitfn opens its ports itself.
Wants=network-online.target %%N.socket
After=network-online.target %%N.socket

[Service]
Type=exec
User=%s
ExecStart=%s
Environment=%s
EnvironmentFile=-` + Variables + `
StateDirectory=gitfn
StateDirectoryMode=0700
Restart=always
RestartSec=2
# gitfn stops its functions itself. It serves on until the open calls have ended, and
# their functions' timeouts bound that wait.
KillMode=mixed
TimeoutStopSec=infinity
# gitfn puts its functions in cgroups of their own.
Delegate=yes
# A function that runs out of memory must not take the rest with it.
OOMPolicy=continue
LimitNOFILE=65536
AmbientCapabilities=CAP_NET_BIND_SERVICE
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
NoNewPrivileges=yes
ProtectSystem=full
ProtectKernelModules=yes

[Install]
WantedBy=multi-user.target
`

const socketUnit = `[Unit]
Description=gitfn's listeners

[Socket]
%sBindIPv6Only=both
FreeBind=yes

[Install]
WantedBy=sockets.target
`

// SocketUnit returns the unit that listens for the service of the same name.
func SocketUnit(addresses []Address) (string, error) {
	var lines string
	for _, address := range addresses {
		resolved, err := address.resolve()
		if err != nil {
			return "", err
		}
		if resolved.Port == 0 {
			return "", fmt.Errorf("%s: a socket unit needs a fixed port; name one", address.Flag)
		}
		listen := resolved.String()
		if isWildcard(resolved.IP) {
			listen = strconv.Itoa(resolved.Port)
		}
		lines += "ListenStream=" + listen + "\n"
	}
	return fmt.Sprintf(socketUnit, lines), nil
}

// Unit returns a service that runs a command as a user, with those folders as its PATH.
func Unit(user string, command, path []string) (string, error) {
	if strings.ContainsAny(command[0], `"'\`) || strings.ContainsFunc(command[0], unicode.IsControl) {
		return "", fmt.Errorf(
			"systemd runs no program from a path like %q; move gitfn to /usr/local/bin", command[0])
	}
	// Variables are expanded in arguments only.
	words := []string{quote(command[0])}
	for _, argument := range command[1:] {
		words = append(words, quote(strings.ReplaceAll(argument, "$", "$$")))
	}
	return fmt.Sprintf(unit, user, strings.Join(words, " "), quote("PATH="+strings.Join(path, ":"))), nil
}

var plain = regexp.MustCompile(`^[a-zA-Z0-9_./:=,@+-]+$`)

// quote makes one word of any text. systemd knows all of Go's escapes, and gives % a
// meaning even within quotes.
func quote(text string) string {
	if plain.MatchString(text) {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "%", "%%"))
}
