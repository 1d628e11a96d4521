package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gitfn.dev/gitfn/cmd/gitfn/internal/systemd"
)

var userName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,30}$`)

func serviceCommand() *cobra.Command {
	const example = "  gitfn service print git@example.com:team/app.git --domain fn.example.com | sudo tee /etc/systemd/system/gitfn.service\n" +
		"  gitfn service print git@example.com:team/app.git --domain fn.example.com --socket | sudo tee /etc/systemd/system/gitfn.socket"
	var o upOptions
	var user string
	var socket bool
	printUnit := &cobra.Command{
		Use:   "print [SOURCE]",
		Short: "Print the systemd units that run gitfn up",
		Long: `Print a systemd unit that runs this gitfn with the same SOURCE and flags as gitfn up. It installs nothing.

With --socket it prints a second unit, which holds the ports so that a restart refuses no caller.
Give both the same flags, and the same name: gitfn.service and gitfn.socket.

The data directory defaults to ` + systemd.Data + `. Put variables such as GITFN_WEBHOOK_SECRET in ` + systemd.Variables + `.`,
		Example: example,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !userName.MatchString(user) {
				return usageError("--user: %q cannot name a user; use letters, digits, - and _", user)
			}
			command, err := o.commandLine(cmd.Flags(), args)
			if err != nil {
				return err
			}
			unit, err := systemd.Unit(user, command, servicePath())
			if socket {
				unit, err = systemd.SocketUnit(o.addresses(cmd.Flags()))
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), unit)
			return err
		},
	}
	printUnit.Flags().StringVar(&user, "user", "gitfn", "user to run as")
	printUnit.Flags().BoolVar(&socket, "socket", false, "print the socket unit instead of the service")
	o.addFlags(printUnit.Flags())
	data := printUnit.Flags().Lookup("data")
	o.data, data.DefValue, data.Usage = systemd.Data, systemd.Data, "data directory"
	cmd := &cobra.Command{Use: "service", Short: "Run gitfn up as a service of this machine", Example: example}
	cmd.AddCommand(printUnit)
	return cmd
}

// commandLine checks the flags as `gitfn up` would, and returns a command that means the same in any folder.
func (o *upOptions) commandLine(flags *pflag.FlagSet, args []string) ([]string, error) {
	_, source, err := o.repository(flags, args)
	switch {
	case err != nil:
		return nil, err
	case source.Missing:
		return nil, usageError("%s is not a git repository; name one: gitfn service print SOURCE", source.URL)
	case source.Credentials != nil && len(args) > 0:
		return nil, usageError("every user can read a unit, and the URL holds credentials; leave them out, and use an SSH key or git's credential helper")
	}
	// The path by which it was called outlives an upgrade that moves a link.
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
		} else if value != "" && (flag.Name == "repository" || flag.Name == "acme-ca" || flag.Name == "access-log" && value != "-") {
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

// servicePath is the usual PATH, after the folders in which this shell finds the languages, if those are others.
func servicePath() (folders []string) {
	usual := []string{"/usr/local/bin", "/usr/bin", "/bin"}
	for _, program := range []string{"node", "python3", "go"} {
		if found, err := exec.LookPath(program); err == nil && !slices.Contains(slices.Concat(folders, usual), filepath.Dir(found)) {
			folders = append(folders, filepath.Dir(found))
		}
	}
	return append(folders, usual...)
}
