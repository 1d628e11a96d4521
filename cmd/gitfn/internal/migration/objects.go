package migration

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/fission/migrate"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// toServer creates loose objects, each after those that it needs. It looks at
// all of them first, so a run that was cut off goes on where it was.
func (r *Restorer) toServer(ctx context.Context, restored *migrate.Restored) error {
	var all []objects.Object
	for _, object := range restored.Commit.All() {
		all = append(all, object.DeepCopyObject().(objects.Object))
	}
	var existing map[string]objects.Object
	s, err := r.ConnectObjects(ctx)
	if err == nil {
		existing, err = r.listLike(ctx, s, all)
	} else if r.DryRun && *r.Target == (connect.Target{}) {
		fmt.Fprintln(r.out, "No gitfn was found, so nothing is compared with what it has.")
		err = nil
	}
	if err != nil {
		return err
	}
	var loose, writes []objects.Object
	var missing, different []string
	for _, object := range all {
		name := objects.Describe(object)
		stored := existing[name]
		if stored == nil {
			missing, writes = append(missing, name), append(writes, object)
		} else if objects.Managed(stored) != nil {
			fmt.Fprintf(r.out, "%s is left as it is, since git manages it.\n", name)
			continue
		} else if same, err := isRestored(restored, object, stored); err != nil {
			return err
		} else if !same {
			different, writes = append(different, name), append(writes, object)
		}
		loose = append(loose, object)
	}
	if ok, err := r.mayWrite("objects", missing, different); !ok {
		return err
	}
	failures, err := r.writeAll(ctx, s, restored, writes, existing)
	if err != nil {
		return err
	}
	fmt.Fprintf(r.out, "Objects written: %d.\n", len(writes)-len(failures))
	for _, kind := range kinds.All {
		if err == nil && kind != kinds.Environment && kind != kinds.Package {
			err = r.awaitServing(ctx, s, kind, loose, failures)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		fmt.Fprintf(r.out, "failed   %s\n         %s\n", name, failures[name])
	}
	if err == nil && len(failures) > 0 {
		err = fmt.Errorf("objects that failed: %d", len(failures))
	}
	return err
}

// writeAll returns, by description, why objects were refused.
func (r *Restorer) writeAll(
	ctx context.Context, s connect.ObjectServer, restored *migrate.Restored,
	writes []objects.Object, existing map[string]objects.Object,
) (map[string]string, error) {
	// A Function that gets other code stays Ready meanwhile, with the old code.
	before, replaced := map[string]objects.Versions{}, map[string]objects.Object{}
	failures := map[string]string{}
	for i, object := range writes {
		name, namespace := objects.Describe(object), object.GetNamespace()
		fmt.Fprintf(r.progress, "[%d/%d] writing %s\n", i+1, len(writes), name)
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		store, err := s.ForceCreate, sendCode(ctx, s, restored, object)
		if existing[name] != nil {
			if store = s.Update; err == nil && before[namespace] == nil {
				before[namespace], err = objects.ReadVersions(ctx, s, namespace)
				replaced[namespace] = object
			}
		}
		if err == nil {
			err = store(ctx, object)
		}
		cancel()
		if status := wire.StatusOf(err); status == http.StatusBadRequest || status == http.StatusConflict {
			failures[name] = err.Error()
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w; run the command again to go on from there", name, err)
		}
	}
	for namespace, versions := range before {
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		_ = versions.Await(ctx, s, replaced[namespace]) // awaitServing reports those that do not get there.
		cancel()
	}
	return failures, nil
}

// listLike returns, by description, what the server has of these objects' kinds in
// their namespaces.
func (r *Restorer) listLike(
	ctx context.Context, s connect.ObjectServer, all []objects.Object,
) (map[string]objects.Object, error) {
	found, listed := map[string]objects.Object{}, map[string]bool{}
	for _, object := range all {
		kind, namespace := kinds.Of(object), object.GetNamespace()
		if listed[kind.Name+"/"+namespace] {
			continue
		}
		listed[kind.Name+"/"+namespace] = true
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		list, err := s.List(ctx, kind, namespace)
		if cancel(); err != nil {
			return nil, fmt.Errorf("list the %s of %s: %w", kind.Resource, namespace, err)
		}
		for _, stored := range list {
			found[objects.Describe(stored)] = stored
		}
	}
	return found, nil
}

// heldCode returns the archive of a restored Package. It returns nil for other kinds,
// and for code at a URL.
func heldCode(object objects.Object) *v1.Archive {
	if pkg, ok := object.(*v1.Package); ok {
		if code := cmp.Or(pkg.Spec.Deployment, pkg.Spec.Source); code.URL == "" {
			return code
		}
	}
	return nil
}

// isRestored says whether a stored object has the spec that a restore would give it.
func isRestored(restored *migrate.Restored, wanted, stored objects.Object) (bool, error) {
	if code := heldCode(wanted); code != nil {
		hash := sha256.New()
		if err := restored.WriteCode(hash, code); err != nil {
			return false, err
		}
		spec, sum := stored.(*v1.Package).Spec, hex.EncodeToString(hash.Sum(nil))
		has := cmp.Or(spec.Deployment, spec.Source)
		if v1.ChecksumOf(has.Literal).Sum != sum && (has.Checksum == nil || has.Checksum.Sum != sum) {
			return false, nil
		}
		wanted = wanted.DeepCopyObject().(objects.Object)
		*heldCode(wanted) = *has
	}
	specOf := func(object objects.Object) []byte {
		var fields struct{ Spec any }
		encoded, _ := json.Marshal(object) // The kinds always encode, and decode again.
		_ = json.Unmarshal(encoded, &fields)
		encoded, _ = json.Marshal(fields)
		return encoded
	}
	return bytes.Equal(specOf(wanted), specOf(stored)), nil
}

// sendCode gives a restored Package its code, as a literal or an upload.
func sendCode(ctx context.Context, to objects.Uploader, restored *migrate.Restored, object objects.Object) error {
	code := heldCode(object)
	if code == nil {
		return nil
	}
	file, err := os.CreateTemp("", "gitfn-archive")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := restored.WriteCode(file, code); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	} else if size == 0 {
		return wire.Errorf(http.StatusBadRequest, "the code is empty")
	}
	sent, err := objects.Archive(ctx, to, object.GetNamespace(), io.NewSectionReader(file, 0, size), size)
	if err == nil {
		*code = *sent
	}
	return err
}

// awaitServing returns once each of the objects of a kind serves, or is among the failures.
func (r *Restorer) awaitServing(
	ctx context.Context, s connect.ObjectServer, kind *kinds.Kind, all []objects.Object, failures map[string]string,
) error {
	all = slices.DeleteFunc(slices.Clone(all), func(object objects.Object) bool {
		trigger, ok := object.(v1.Trigger)
		if ok && slices.ContainsFunc(trigger.Target().Names(), func(name string) bool {
			return failures[objects.Describe(kinds.Function.New(object.GetNamespace(), name))] != ""
		}) {
			return true // Its function has failed, so it would never serve.
		}
		return kinds.Of(object) != kind || failures[objects.Describe(object)] != ""
	})
	if len(all) == 0 {
		return nil
	}
	fmt.Fprintf(r.progress, "waiting for %d %s to serve\n", len(all), kind.Resource)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	errs := make([]error, len(all))
	for i, object := range all {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, r.Timeout)
			defer cancel()
			if errs[i] = objects.Await(ctx, s, object); ctx.Err() != nil {
				return errs[i]
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, err := range errs {
		if err != nil {
			failures[objects.Describe(all[i])] = err.Error()
		}
	}
	return nil
}
