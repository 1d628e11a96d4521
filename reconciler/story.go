package reconciler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/reconciler/internal/journal"
	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// listed is how many names or routes a line of the log spells out.
const listed = 8

// story is what the log has said of a commit so far.
type story struct {
	noticed, flipped bool
	// canary is set while the commit may have a part of the traffic.
	canary bool
	// last is the last outcome told, so that a retry which ends the same is silent.
	last string
	// attempt is the journal's record of the attempt that is under way, or has just ended.
	attempt *journal.Attempt
}

func short(revision string) string { return api.ShortRevision(revision) }

func (d *deployment) step(name string) {
	d.log.Debug("step", "name", name, "revision", d.commit.Revision, "elapsed", time.Since(d.noticed))
	var names []string
	if name == "prepare" {
		for _, job := range d.plan.Jobs {
			names = append(names, job.Version.Spec.Function)
		}
	}
	if len(names) > 0 && d.story.last == "" {
		d.log.Info(short(d.commit.Revision) + " preparing " + enumerate(names))
	}
	d.story.attempt.Step(name, enumerate(names))
}

func subjectOf(commit *source.Commit) string {
	subject, _, _ := strings.Cut(commit.Message, "\n")
	return fmt.Sprintf("%.100s", strings.TrimSpace(subject))
}

func (d *deployment) tellNoticed() {
	if !d.story.noticed && d.commit.Revision != d.servingRevision() {
		age := "new"
		if d.wentBackFrom != "" {
			age = "older than " + short(d.wentBackFrom)
		}
		d.log.Info(short(d.commit.Revision) + " " + age + ": " + subjectOf(d.commit))
	}
	entry := journal.Entry{Revision: d.commit.Revision, Subject: subjectOf(d.commit), Author: fmt.Sprintf("%.100s", d.commit.Author), Began: time.Now()}
	if !d.story.noticed {
		entry.Began = d.noticed
	}
	d.story.attempt = d.journal.Begin(d.channel.Name, entry, d.commit.Revision == d.servingRevision())
	if !d.story.noticed {
		d.story.attempt.Step("fetch", "")
	}
	d.story.noticed = true
}

// tell logs an outcome, and times a commit that went live.
func (d *deployment) tell(o outcome) {
	headline, details := short(d.commit.Revision), api.FormatProblems(bounded(o.problems, maxProblems), bounded(o.warnings, maxProblems))
	told := string(o.state) + strings.Join(details, "\n")
	flipped := o.state == v1.Live && d.story.flipped
	end := journal.Outcome{State: o.state, Problems: bounded(o.problems, maxProblems), Warnings: bounded(o.warnings, maxProblems), Tree: d.commit.Tree}
	if flipped {
		if end.Changes = d.changes(); d.wentBackFrom != "" {
			end.Changes = d.wentBack(d.wentBackFrom) + "; " + end.Changes
		}
	}
	d.story.attempt.End(end)
	if told == d.story.last && !flipped {
		return
	}
	d.story.last = told
	log := d.log.Warn
	switch {
	case flipped:
		d.story.flipped = false
		took := time.Since(d.noticed)
		if d.preview == nil {
			d.metrics.pushToLive.Observe(took.Seconds())
		}
		headline += fmt.Sprintf(" live in %v: %s", took.Round(time.Millisecond), end.Changes)
		log, details = d.log.Info, append(d.routeLines(d.plan.Before.HTTPTriggers), details...)
	case o.state == v1.Live:
		headline += " is up to date"
		log, details = d.log.Info, append(d.routeLines(nil), details...)
	default:
		headline += " " + strings.ToLower(string(o.state))
		if serving := d.report.live(); serving != "" {
			headline += "; " + short(serving) + " serves on"
		}
	}
	log(strings.Join(append([]string{headline}, details...), "\n"))
}

// abandon closes the journal's record of an attempt that has no outcome.
func (d *deployment) abandon() { d.story.attempt.End(journal.Outcome{State: journal.Abandoned}) }

// changes says what the plan does to the functions.
func (d *deployment) changes() string {
	before := map[client.ObjectKey]string{}
	for i, function := range d.plan.Before.Functions {
		before[client.ObjectKeyFromObject(function)] = d.plan.Before.Versions[i]
	}
	var added, updated, removed, parts []string
	for i, function := range d.plan.Content.Functions {
		key := client.ObjectKeyFromObject(function)
		if version, ok := before[key]; !ok {
			added = append(added, key.Name)
		} else if version != d.plan.Content.Versions[i] {
			updated = append(updated, key.Name)
		}
		delete(before, key)
	}
	for key := range before {
		removed = append(removed, key.Name)
	}
	for verb, names := range map[string][]string{"added": added, "updated": updated, "removed": removed} {
		if len(names) > 0 {
			parts = append(parts, verb+" "+enumerate(names))
		}
	}
	if len(parts) == 0 {
		return "no function changed"
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}

// routeLines describes the commit's public routes that are not among known.
func (d *deployment) routeLines(known []*v1.HTTPTrigger) (lines []string) {
	describe := func(trigger *v1.HTTPTrigger) string {
		spec := &trigger.Spec
		methods, line := strings.Join(api.RouteMethods(spec), ","), d.url()+api.RoutePath(spec)
		if spec.Host != "" && d.preview == nil {
			line += " (Host: " + spec.Host + ")"
		}
		return methods + " " + line + " -> " + strings.Join(spec.FunctionRef.Names(), ", ")
	}
	seen := map[string]bool{}
	for _, trigger := range known {
		seen[describe(trigger)] = true
	}
	for _, trigger := range d.plan.Content.HTTPTriggers {
		if line := describe(trigger); !seen[line] && trigger.Spec.Visibility != v1.Internal {
			lines = append(lines, line)
		}
	}
	if len(lines) > listed+1 {
		lines = append(lines[:listed], fmt.Sprintf("and %d more routes", len(lines)-listed))
	}
	return lines
}

func enumerate(names []string) string {
	slices.Sort(names)
	if len(names) > listed {
		return fmt.Sprintf("%d functions", len(names))
	}
	return strings.Join(names, ", ")
}
