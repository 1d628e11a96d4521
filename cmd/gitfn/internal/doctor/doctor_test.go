package doctor

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDoctorJudgesEachPart(t *testing.T) {
	var deployments []appsv1.Deployment
	for part, replicas := range map[string][2]int32{
		"builder": {1, 1}, "poolmgr": {2, 2}, "storage": {1, 1}, "watcher": {1, 1}, "router": {1, 2},
		"reconciler": {0, 1}, "queue": {0, 0},
	} {
		deployments = append(deployments, appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: "gitfn-" + part},
			Spec:       appsv1.DeploymentSpec{Replicas: &replicas[1]},
			Status:     appsv1.DeploymentStatus{ReadyReplicas: replicas[0]},
		})
	}
	var d doctor
	d.checkParts("fn", deployments, []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{
			Name:   "gitfn-reconciler-1",
			Labels: map[string]string{"app.kubernetes.io/component": "reconciler"},
		},
		Status: corev1.PodStatus{
			ContainerStatuses: []corev1.ContainerStatus{
				{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}},
			},
		},
	}})
	var got []string
	for _, f := range slices.DeleteFunc(d.findings, func(f finding) bool { return f.Result == resultOK }) {
		got = append(got, f.Result+" "+f.Message)
	}
	if diff := cmp.Diff([]string{
		"warning queue is scaled to zero",
		"failure reconciler: 0 of 1 replicas are ready\ngitfn-reconciler-1: ImagePullBackOff",
		"warning router: 1 of 2 replicas are ready",
		"failure fn has no Deployment gitfn-timer",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestDoctorFindsManifestsOnlyInAFunctionsCode(t *testing.T) {
	needs := &fstest.MapFile{Data: []byte(`{"dependencies": {"pg": "8"}}`)}
	root := fstest.MapFS{
		"package.json":   needs,
		"a/package.json": needs,
		"b/package.json": {Data: []byte(`{"type": "module"}`)},
		"c.js":           {},
	}
	for path, want := range map[string]bool{
		".":             true,
		"a":             true,
		"package*.json": true,
		"b":             false,
		"c.js":          false,
	} {
		if got := hasManifest(root, []string{path}, "package.json", `ependencies"`); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
