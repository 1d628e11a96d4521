package up

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/systemd"
)

var userName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,30}$`)

// PrintUnit prints the systemd service that runs this command line as a user, or else
// its socket unit.
func (o *Options) PrintUnit(out io.Writer, flags *pflag.FlagSet, args []string, user string, socket bool) error {
	if !userName.MatchString(user) {
		return exit.Usagef("--user: %q cannot name a user; use letters, digits, - and _", user)
	}
	command, err := o.commandLine(flags, args)
	if err != nil {
		return err
	}
	unit, err := systemd.Unit(user, command, servicePath())
	if socket {
		unit, err = systemd.SocketUnit(o.addresses(flags))
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(out, unit)
	return err
}

// commandLine checks the flags as `gitfn up` would, and returns a command that means
// the same in any folder.
func (o *Options) commandLine(flags *pflag.FlagSet, args []string) ([]string, error) {
	_, source, err := o.repository(flags, args)
	switch {
	case err != nil:
		return nil, err
	case source.Missing:
		return nil, exit.Usagef("%s is not a git repository; name one: gitfn service print SOURCE", source.URL)
	case source.Credentials != nil && len(args) > 0:
		return nil, exit.Usagef(
			"every user can read a unit, and the URL holds credentials; leave them out, and use an SSH key or git's credential helper")
	}
	// Prefer the path by which gitfn was called: if that is a link, it stays right
	// after an upgrade.
	program, err := exec.LookPath(os.Args[0])
	if err != nil {
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	command := []string{absolute(program), "up"}
	if len(args) > 0 || o.repositoryFile == "" {
		if command = append(command, source.URL); source.Folder != "" {
			command[2] = filepath.Join(source.URL, source.Folder)
		}
	}
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "stringArray" { // Its values can have commas.
			for _, value := range flag.Value.(pflag.SliceValue).GetSlice() {
				command = append(command, "--"+flag.Name+"="+value)
			}
			return
		}
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		} else if value != "" &&
			(flag.Name == "repository" || flag.Name == "acme-ca" || flag.Name == "access-log" && value != "-") {
			value = absolute(value)
		}
		if flag.Name != "user" && flag.Name != "socket" && flag.Name != "data" {
			command = append(command, "--"+flag.Name+"="+value)
		}
	})
	return append(command, "--data="+absolute(cmp.Or(o.data, systemd.Data))), nil
}

func absolute(path string) string {
	whole, _ := filepath.Abs(path) // It fails only if the working directory has gone.
	return cmp.Or(whole, path)
}

// servicePath is the usual PATH, after the folders in which this shell finds the
// languages, if those are others.
func servicePath() (folders []string) {
	usual := []string{"/usr/local/bin", "/usr/bin", "/bin"}
	for _, program := range []string{"node", "python3", "go"} {
		found, err := exec.LookPath(program)
		if err == nil && !slices.Contains(slices.Concat(folders, usual), filepath.Dir(found)) {
			folders = append(folders, filepath.Dir(found))
		}
	}
	return append(folders, usual...)
}
