package fission

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/specs/internal/document"
)

// knownFields lists a spec's fields. One of a named type counts as a whole.
func knownFields(spec reflect.Type, outer string, into map[string]reflect.Type) map[string]reflect.Type {
	for field := range spec.Fields() {
		if name := outer + field.Tag.Get("json"); field.Type.Kind() == reflect.Struct && field.Type.Name() == "" {
			knownFields(field.Type, name+".", into)
		} else if !field.Anonymous {
			into[name] = field.Type
		}
	}
	return into
}

func TestTheManualListsEveryField(t *testing.T) {
	manual, err := os.ReadFile("../../docs/fission.md")
	if err != nil {
		t.Fatal(err)
	}
	row := regexp.MustCompile("(?m)^\\| `(.*?)` \\| (\\w+) \\|")
	// The converter reads these only to warn of some of their values.
	readToWarn := []string{
		"allowedFunctionsPerContainer", "TargetCPUPercent", "SpecializationTimeout", "createingress",
		"ingressconfig",
	}
	for kind, spec := range map[string]any{
		"Environment": environmentSpec{}, "Package": packageSpec{}, "Function": functionSpec{},
		"ArchiveUploadSpec": uploadSpec{},
		"HTTPTrigger":       httpTriggerSpec{}, "TimeTrigger": timeTriggerSpec{},
		"KubernetesWatchTrigger": watchTriggerSpec{}, "MessageQueueTrigger": queueTriggerSpec{},
	} {
		_, section, _ := strings.Cut(string(manual), "\n### "+kind+"\n")
		section, _, _ = strings.Cut(strings.ReplaceAll(section, "…", strings.TrimPrefix(strategy, "spec.")), "\n#")
		known := knownFields(reflect.TypeOf(spec), "", map[string]reflect.Type{})
		for _, cells := range row.FindAllStringSubmatch(section, -1) {
			for field := range strings.SplitSeq(cells[1], "`, `") {
				want := "honoured or mapped"
				switch {
				case refusal("spec."+strings.ReplaceAll(field, "[]", "")) != "":
					want = "refused"
				case known[field] == nil || slices.Contains(readToWarn, field[strings.LastIndex(field, ".")+1:]):
					want = "warned"
				case known[field] == reflect.TypeFor[document.Unused]():
					want = "ignored"
				}
				if !strings.Contains(want, cells[2]) {
					t.Errorf("the manual says that the %s's %s is %s, but it is %s", kind, field, cells[2], want)
				}
				delete(known, field)
			}
		}
		for field := range known {
			t.Errorf("the manual lacks the %s's %s", kind, field)
		}
	}
}
