package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/deploying"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// foundServer is what the other checks need to know of the server.
type foundServer struct {
	// elsewhere says that functions do not run on this machine, as far as is known.
	running, elsewhere bool
	data               string
	// options is how the Repository reads its specs.
	options specs.Options
}

var stateFixes = map[v1.State]string{
	v1.Pending:     "run `gitfn wait` to see how it ends",
	v1.Rejected:    "push a fix, or run `gitfn retry`",
	v1.Held:        "run `gitfn approve` if the functions are meant to go",
	v1.Unreachable: "check the Repository's url, branch and credentials",
	v1.Suspended:   "run `gitfn resume`",
}

// checkServer returns an error only for wrong usage.
func (d *doctor) checkServer(ctx context.Context) (found foundServer, err error) {
	if d.Data != "" || d.Server == "" {
		if found.data, err = d.DataDirectory(); err != nil {
			return found, err
		}
	}
	found.elsewhere = found.data == "" && d.Server+d.Kubeconfig+d.SystemNamespace != ""
	s, err := d.Connect(ctx)
	if exit.Code(err) == exit.Usage {
		return found, err
	}
	if found.data == "" && d.Server == "" && d.checkCluster(ctx) {
		found.elsewhere = true
	}
	if err != nil && found.elsewhere {
		d.noteAdvice("server", resultFailure, err.Error(), "check the address, and that the reconciler runs")
	} else if err != nil {
		d.note("server", resultWarning, "no gitfn runs for this repository",
			"start `gitfn up`, or name one with --data, --server or --kubeconfig")
	} else {
		found.running = true
		found.options = d.checkRepositories(ctx, s)
	}
	return found, nil
}

func (d *doctor) checkRepositories(ctx context.Context, s connect.Server) specs.Options {
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
	defer cancel()
	status, err := s.Status(ctx)
	if err != nil {
		d.noteAdvice("server", resultFailure, err.Error(), "read the server's log")
		return specs.Options{}
	}
	d.note("server", resultOK, "answers at "+s.URL, "")
	if len(status.Repositories) == 0 {
		d.note("repository", resultWarning, "there is no Repository",
			"create one with kubectl, or with the chart's values")
	}
	for _, repository := range status.Repositories {
		name, result := repository.Namespace+"/"+repository.Name+": ", resultWarning
		switch repository.State {
		case v1.Live:
			result = resultOK
		case v1.Rejected, v1.Held, v1.Unreachable:
			result = resultFailure
		}
		message := name + deploying.DescribeState(repository.State, repository.Live, repository.Latest)
		for _, problem := range repository.Problems {
			message += "\n" + specs.FormatProblem(problem)
		}
		d.note("repository", result, message, stateFixes[repository.State])
		for _, warning := range repository.Warnings {
			d.noteAdvice("repository", resultWarning, name+specs.FormatProblem(warning),
				"see `gitfn logs` of the function")
		}
	}
	var basis api.DiffBasis
	// With several Repositories this fails, and the flags count.
	_ = s.Call(ctx, http.MethodGet, s.Path("diff"), nil, &basis)
	return basis.Options
}

// checkCluster says whether the kubeconfig leads to an installation of the chart. It does
// not ask the reconciler, which may be the part that is down.
func (d *doctor) checkCluster(ctx context.Context) (installed bool) {
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
	defer cancel()
	config, err := connect.LoadKubeconfig(d.Kubeconfig)
	if err != nil {
		return false
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return false
	}
	namespace := cmp.Or(d.SystemNamespace, kube.SystemNamespace)
	secret, err := connect.FindAdminSecret(ctx, config, d.SystemNamespace)
	if installed = err == nil && len(secret.Data[api.URLKey]) == 0; installed {
		namespace = secret.Namespace
	}
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=gitfn"}
	deployments, err := client.AppsV1().Deployments(namespace).List(ctx, ours)
	if installed && apierrors.IsForbidden(err) {
		d.note("cluster", resultWarning, "the parts were not checked: "+err.Error(),
			"get the right to list Deployments and pods in "+namespace)
	}
	if err != nil || !installed && len(deployments.Items) == 0 {
		return installed
	}
	// The pods only add the reason, so an error is ignored.
	pods, _ := client.CoreV1().Pods(namespace).List(ctx, ours)
	d.checkParts(namespace, deployments.Items, pods.Items)
	return true
}

func (d *doctor) checkParts(namespace string, deployments []appsv1.Deployment, pods []corev1.Pod) {
	for _, part := range slices.Sorted(slices.Values(protocol.Parts)) {
		if part == protocol.NATSPart {
			continue // It is a StatefulSet, and absent if the installation brings its own NATS.
		}
		i := slices.IndexFunc(deployments, func(deployment appsv1.Deployment) bool {
			return deployment.Name == "gitfn-"+part
		})
		if i < 0 {
			d.note("cluster", resultFailure,
				fmt.Sprintf("%s has no Deployment gitfn-%s", namespace, part),
				"install the chart again, with `helm upgrade --install`")
			continue
		}
		ready, wanted := deployments[i].Status.ReadyReplicas, *deployments[i].Spec.Replicas
		message := fmt.Sprintf("%s: %d of %d replicas are ready", part, ready, wanted)
		fix := fmt.Sprintf(
			"see `kubectl -n %s describe pods -l app.kubernetes.io/component=%s`, and their logs",
			namespace, part)
		for _, pod := range pods {
			if why := whyNotReady(pod); why != "" && pod.Labels["app.kubernetes.io/component"] == part {
				message += "\n" + pod.Name + ": " + why
			}
		}
		switch {
		case wanted == 0:
			d.note("cluster", resultWarning, part+" is scaled to zero",
				"set "+part+".replicas in the chart's values, unless nothing needs it")
		case ready == 0:
			d.note("cluster", resultFailure, message, fix)
		case ready < wanted:
			d.note("cluster", resultWarning, message, fix)
		default:
			d.note("cluster", resultOK, message, "")
		}
	}
}

func whyNotReady(pod corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return cmp.Or(waiting.Message, waiting.Reason)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Message
		}
	}
	return ""
}
