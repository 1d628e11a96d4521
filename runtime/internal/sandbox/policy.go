// Package sandbox confines users' code on Linux, with no need for root.
//
// Each sandbox has a small first process, its init (package initproc), which starts
// the programs in it. Where the kernel allows user namespaces, a sandbox has mounts
// and process IDs of its own, and sees only the allowed paths. Elsewhere Landlock
// refuses the other paths, and seccomp refuses what Landlock cannot. The network is open,
// but the ports of a server are private (see Port).
//
// Everything here is safe for concurrent use.
package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/sandbox/initproc"
)

// Paths is what programs may read, and what they may also write. Each path is absolute.
type Paths struct{ Read, Write []string }

// Config is what all the sandboxes of a machine have in common.
type Config struct {
	Support Support
	// Read adds to the system's programs and libraries.
	Read []string
	// Hide is closed even where it lies in a folder that is allowed. A path in it can be allowed again.
	Hide []string
	// Tasks is how many processes and threads one sandbox can have, where it has namespaces.
	Tasks int
}

// Policy opens sandboxes.
type Policy struct {
	support Support
	tasks   int
	home    string
	hidden  []string
	// rules are those that every sandbox starts with.
	rules  []initproc.Rule
	opened atomic.Int64
	// launcher is nil for a trial.
	launcher *launcher
}

// systemPaths hold programs, libraries and their settings. /opt is not among them,
// as it holds applications with their secrets just as often.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/nix/store", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew",
	"/var/cache/fontconfig", "/var/lib/ca-certificates",
	// Runtimes size their threads and their heaps by these.
	"/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
}

// publicSettings is what programs need of /etc. Root owns every file there, also one that is made or
// replaced later, so a sandbox of root's gets only these. Any other user is kept out by the files' modes.
var publicSettings = strings.Fields(`
	alternatives bash.bashrc ca-certificates crypto-policies debian_version fonts gai.conf
	gitconfig gnutls group host.conf hosts ImageMagick-* java* ld.so.*
	locale.alias localtime magic mime.types nsswitch.conf
	openssl os-release papersize passwd perl php pki protocols python*
	resolv.conf services ssh/ssh_config* ssh/ssh_known_hosts
	ssl static terminfo timezone`)

func settingsPaths() (paths []string) {
	if os.Geteuid() != 0 {
		return []string{"/etc"}
	}
	for _, pattern := range publicSettings {
		found, _ := filepath.Glob("/etc/" + pattern) // The patterns are valid.
		paths = append(paths, found...)
	}
	return paths
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// neverHidden can be the home of a user that has none. A sandbox gets nothing of the machine's there anyway.
var neverHidden = []string{"/", "/tmp", "/var/tmp"}

// NewPolicy returns a Policy that also hides the user's home. The caller must close it.
func NewPolicy(config Config) *Policy {
	p := &Policy{support: config.Support, tasks: config.Tasks, launcher: newLauncher()}
	if home, err := os.UserHomeDir(); err == nil {
		p.home, _ = filepath.EvalSymlinks(home) // A home that is missing needs no hiding.
	}
	private := slices.Concat(config.Hide, privateFiles("/etc"), privateFiles("/usr/local/etc"), []string{p.home})
	for _, path := range private {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil && filepath.IsAbs(resolved) && !slices.Contains(neverHidden, resolved) {
			p.hidden = append(p.hidden, resolved)
			p.rules = append(p.rules, initproc.Rule{Path: resolved, Source: resolved, Access: initproc.Hide})
		}
	}
	readable := slices.Concat(systemPaths, settingsPaths(), resolverFiles(), config.Read)
	p.rules = append(p.rules, rulesFor(Paths{Read: readable, Write: devices})...)
	return p
}

// Close ends the process that helps to open sandboxes. Those that are open go on running.
func (p *Policy) Close() {
	if p.launcher != nil {
		p.launcher.close()
	}
}

// Support returns what the sandboxes are made of.
func (p *Policy) Support() Support { return p.support }

// privateFiles returns what this user can read in a folder and other users cannot. For root, that includes /etc/shadow.
func privateFiles(folder string) (private []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return nil //nolint:nilerr // What gitfn cannot read, a function cannot either.
		}
		if info, err := entry.Info(); err != nil || info.Mode()&0o004 != 0 {
			return nil //nolint:nilerr // It has just been removed.
		}
		// A folder that cannot be listed can still be searched, as /etc/ssl/private can by its group.
		if unix.Access(path, unix.R_OK) == nil || entry.IsDir() && unix.Access(path, unix.X_OK) == nil {
			private = append(private, path)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return private
}

// resolverFiles returns where the DNS settings really are, since /etc/resolv.conf is often a link.
func resolverFiles() []string {
	file, err := filepath.EvalSymlinks("/etc/resolv.conf")
	if err != nil {
		return nil
	}
	// systemd-resolved and NetworkManager replace the file, so only its folder stays the same.
	if folder := filepath.Dir(file); strings.HasPrefix(folder, "/run/") {
		return []string{folder, filepath.Join("/var", folder)}
	}
	return []string{file}
}

// Installation returns what the programs in a folder such as ~/.nvm/versions/node/v22/bin need to run.
// That leaves out the rest of the folder above, where tools such as Cargo keep logins.
func (p *Policy) Installation(bin string) (paths []string) {
	prefix := filepath.Dir(bin)
	resolved, err := filepath.EvalSymlinks(bin)
	if err != nil || !filepath.IsAbs(bin) || p.holdsHidden(resolved) {
		return nil
	}
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(prefix, name))
		return err == nil
	}
	switch above := filepath.Dir(resolved); {
	case above == p.home:
		return []string{bin}
	case slices.Contains(p.hidden, above):
		return nil // The git source has a folder of scripts.
	case !p.holdsHidden(above) && (filepath.Base(bin) == "shims" || exists("pkg/tool")):
		return []string{prefix} // pyenv and its like, or Go.
	case filepath.Base(bin) != "bin":
		return []string{bin}
	}
	for _, name := range []string{"bin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"} {
		// ~/.local/share has the user's own data, and not that of programs.
		if exists(name) && (name != "share" || filepath.Base(prefix) != ".local") {
			paths = append(paths, filepath.Join(prefix, name))
		}
	}
	return paths
}

// Programs returns what the programs on gitfn's PATH need to run.
func (p *Policy) Programs() (paths []string) {
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		installation := p.Installation(bin)
		paths = append(paths, installation...)
		if len(installation) > 0 && bin != "/usr/bin" && bin != "/bin" && !strings.HasSuffix(bin, "/sbin") {
			paths = append(paths, p.linkedPrograms(bin)...)
		}
	}
	return paths
}

// linkedPrograms returns what the links in a folder lead to, as pipx and uv install programs.
func (p *Policy) linkedPrograms(bin string) (paths []string) {
	entries, _ := os.ReadDir(bin) // A folder that cannot be read has no programs.
	for _, entry := range entries {
		link := filepath.Join(bin, entry.Name())
		if target, err := os.Readlink(link); err != nil || !strings.Contains(target, "/") {
			continue
		}
		program, err := filepath.EvalSymlinks(link)
		if err != nil || filepath.Base(filepath.Dir(program)) != "bin" {
			continue
		}
		if installation := p.Installation(filepath.Dir(program)); len(installation) > 0 {
			paths = append(append(paths, installation...), link)
		}
	}
	return paths
}

func (p *Policy) holdsHidden(folder string) bool {
	return slices.ContainsFunc(p.hidden, func(hidden string) bool { return initproc.Within(folder, hidden) })
}

// CheckPath returns the absolute form of a path that an operator wants to open, or why that cannot be done.
func CheckPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w; make it first, or check its spelling", err)
	case resolved == "/" || resolved == "/dev" || initproc.Within("/proc", resolved):
		return "", fmt.Errorf("%s would undo the sandbox; name the paths that are needed, or use --sandbox=off", path)
	}
	return path, nil
}
