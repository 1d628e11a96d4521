package completion

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/deploy/crds"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// completionTimeout is how long a Tab can hold up the shell.
const completionTimeout = time.Second

// commandLine is what has been typed so far.
type commandLine struct {
	*cobra.Command
	args []string
}

func (l commandLine) flag(name string) string {
	if flag := l.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

func (l commandLine) target() *connect.Target {
	return &connect.Target{
		Data:            l.flag("data"),
		Server:          l.flag("server"),
		Kubeconfig:      l.flag("kubeconfig"),
		SystemNamespace: l.flag("system-namespace"),
		Repo:            l.flag("repo"),
	}
}

// nameSource returns names, each of which a tab and a description can follow. It has
// no error: a shell's prompt is no place for one, and the command itself will say it.
type nameSource func(context.Context, commandLine) []string

// offer completes with what the sources give in time.
func offer(sources ...nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
		defer cancel()
		for _, source := range sources {
			// A kubeconfig's credential plugin ignores the context, so it is left running.
			found := make(chan []string, 1)
			go func() { found <- source(ctx, commandLine{cmd, args}) }()
			select {
			case <-ctx.Done():
			case more := <-found:
				for _, name := range more {
					if strings.HasPrefix(name, typed) && !slices.Contains(names, name) {
						names = append(names, name)
					}
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func fixed(values ...string) nameSource {
	return func(context.Context, commandLine) []string { return values }
}

// valuesOf offers what a field under a kind's spec can be.
func valuesOf(kind string, path ...string) nameSource {
	return func(context.Context, commandLine) []string {
		schemas, _ := crds.Fields()
		field := schemas[kind].Properties["spec"]
		for _, name := range path {
			field = field.Properties[name]
		}
		return crds.Values(field)
	}
}

func branches(context.Context, commandLine) []string { return local.References("refs/heads/") }
func tags(context.Context, commandLine) []string     { return local.References("refs/tags/") }

// ask returns the zero value if no server answers.
func ask[T any](ctx context.Context, t *connect.Target, route string) (answer T) {
	if s, err := t.Connect(ctx); err == nil {
		_ = s.Call(ctx, http.MethodGet, s.Path(route), nil, &answer)
	}
	return answer
}

func releases(ctx context.Context, l commandLine) (names []string) {
	for _, release := range ask[api.History](ctx, l.target(), "history").Releases {
		names = append(names,
			api.ShortRevision(release.Revision)+"\t"+console.Line(string(release.State)+": "+release.Subject))
	}
	return names
}

func repositories(ctx context.Context, l commandLine) (names []string) {
	all := l.target()
	all.Repo = ""
	for _, repository := range ask[api.Status](ctx, all, "status").Repositories {
		names = append(names, repository.Namespace+"/"+repository.Name+"\t"+string(repository.State))
	}
	return names
}

func namespaces(ctx context.Context, l commandLine) (names []string) {
	for _, repository := range repositories(ctx, l) {
		namespace, _, _ := strings.Cut(repository, "/")
		names = append(names, namespace)
	}
	return names
}

func previews(ctx context.Context, l commandLine) (names []string) {
	for _, repository := range ask[api.Status](ctx, l.target(), "status").Repositories {
		for _, preview := range repository.Previews {
			names = append(names, preview.Branch)
		}
	}
	return names
}

func secretNames(ctx context.Context, l commandLine) (names []string) {
	for _, secret := range ask[[]api.SecretKeys](ctx, l.target(), "secrets") {
		names = append(names, secret.Name)
	}
	return names
}

func secretKeys(ctx context.Context, l commandLine) []string {
	for _, secret := range ask[[]api.SecretKeys](ctx, l.target(), "secrets") {
		if secret.Name == l.args[0] {
			return secret.Keys
		}
	}
	return nil
}

// listed returns the objects that the command could mean. One with no --namespace
// looks in all, if it may.
func listed(ctx context.Context, l commandLine, kind *kinds.Kind) []objects.Object {
	s, err := l.target().ConnectObjects(ctx)
	if err != nil {
		return nil
	}
	if l.Flag("namespace") == nil && l.flag("repo") == "" {
		if all, err := s.List(ctx, kind, ""); err == nil {
			return all
		}
	}
	own, _ := s.List(ctx, kind, cmp.Or(l.flag("namespace"), s.Namespace))
	return own
}

func namesOf(kind *kinds.Kind) nameSource {
	return func(ctx context.Context, l commandLine) (names []string) {
		all, uses := listed(ctx, l, kind), map[string]int{}
		for _, object := range all {
			uses[object.GetName()]++
		}
		for _, object := range all {
			name := object.GetName()
			if uses[name] > 1 {
				name = object.GetNamespace() + "/" + name
			}
			names = append(names, name)
		}
		return names
	}
}

func topics(ctx context.Context, l commandLine) (names []string) {
	for _, object := range listed(ctx, l, kinds.QueueTrigger) {
		spec := object.(*v1.MessageQueueTrigger).Spec
		names = append(names, spec.Topic, spec.ResponseTopic, spec.ErrorTopic)
	}
	return slices.DeleteFunc(names, func(topic string) bool {
		return topic == "" || strings.ContainsAny(topic, "*>")
	})
}
