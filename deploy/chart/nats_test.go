package chart

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func TestNATSIsOneServerOnAVolumeUnlessValuesSayOtherwise(t *testing.T) {
	for values, want := range map[string]struct{ servers, settings string }{
		"": {"1 [10Gi] 0", `servers: ["gitfn-nats.gitfn-system.svc:4222"]`},
		// So it is after `helm upgrade --reuse-values` from a chart that had no NATS.
		"nats=null":                           {"1 [10Gi] 0", "own: true"},
		"nats.replicas=3,nats.claim.size=1Ti": {"3 [1Ti] 3", "replicas: 3\n      own: true"},
		"nats.type=emptyDir":                  {"1 [] 0", "own: true"},
		"nats.replicas=0":                     {},
		"queue.replicas=0":                    {},
		"nats.external.servers={n:4222},nats.replicas=5": {
			"", "servers: [\"n:4222\"]\n      replicas: 5\n      tls: false\n    watch",
		},
	} {
		rendered, servers := render(t, values), ""
		if strings.Contains(rendered, "kind: StatefulSet") {
			set := objects[appsv1.StatefulSet](t, rendered, "StatefulSet")[0].Spec
			var sizes []string
			for _, claim := range set.VolumeClaimTemplates {
				sizes = append(sizes, claim.Spec.Resources.Requests.Storage().String())
			}
			servers = fmt.Sprint(*set.Replicas, sizes,
				strings.Count(fmt.Sprint(set.Template.Spec.Containers[0].Args), ":6222"))
		}
		if servers != want.servers || !strings.Contains(rendered, want.settings) ||
			strings.Contains(rendered, "    nats:\n") != (want.settings != "") {
			t.Errorf("%s: the replicas, claims and peers are %q, want %q, with the settings %q",
				values, servers, want.servers, want.settings)
		}
	}
}

func TestOnlyTheQueueGetsToNATS(t *testing.T) {
	var admitted []string
	for _, policy := range objects[networkingv1.NetworkPolicy](t, render(t, ""), "NetworkPolicy") {
		for _, rule := range policy.Spec.Ingress {
			if port := rule.Ports[0].Port.String(); policy.Name == "gitfn-nats" && port != "admin" {
				if len(rule.From) != 1 || rule.From[0].NamespaceSelector != nil {
					t.Fatalf("the port %s is open to %v", port, rule.From)
				}
				admitted = append(admitted,
					port+" "+rule.From[0].PodSelector.MatchLabels["app.kubernetes.io/component"])
			}
		}
	}
	if want := []string{"clients queue", "peers nats"}; !slices.Equal(admitted, want) {
		t.Errorf("NATS admits %q, want %q", admitted, want)
	}

	for _, deployment := range objects[appsv1.Deployment](t,
		render(t, "nats.external.servers={n:4222},nats.external.secret=nats-login"), "Deployment") {
		hasLogin := strings.Contains(fmt.Sprint(deployment.Spec.Template.Spec.Volumes), "nats-login")
		if hasLogin != (deployment.Name == "gitfn-queue") {
			t.Errorf("%s has the volumes %v", deployment.Name, deployment.Spec.Template.Spec.Volumes)
		}
	}
}

func TestBadValuesForNATSAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"nats.replicas=2": "use 1, or 3",
		"nats.type=s3":    "use claim or emptyDir",
		"nats.replicas=0,nats.external.servers={n:4222}": "from 1 to 5",
	} {
		if output, err := template(t, values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: %v, without %q: %.300s", values, err, want, output)
		}
	}
}
