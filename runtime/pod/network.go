package pod

// The runtimes of gitfn listen on no port, and their fetcher asks for tokens. A Fission image
// listens on every address, and loads or runs whatever it is sent. Two things close that
// port, since a cluster may lack either: a NetworkPolicy, which not every network enforces,
// and a firewall in the pod, which not every namespace admits.

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	networkingapply "k8s.io/client-go/applyconfigurations/networking/v1"

	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	policyName        = "gitfn-pods"
	firewallContainer = "gitfn-firewall"
	// refusalMemory is how long a namespace that has refused the firewall is not asked again.
	refusalMemory = 5 * time.Minute
)

// networkPolicy lets nothing into a namespace's pods but gitfn's parts, and those only to the fetcher.
func networkPolicy(namespace, system string, owner metav1.OwnerReference) *networkingapply.NetworkPolicyApplyConfiguration {
	gitfn := map[string]string{"app.kubernetes.io/name": "gitfn"}
	pods := metaapply.LabelSelector().WithMatchExpressions(
		metaapply.LabelSelectorRequirement().WithKey(roleLabel).WithOperator(metav1.LabelSelectorOpIn).WithValues(instanceRole, buildRole))
	parts := networkingapply.NetworkPolicyPeer().
		WithNamespaceSelector(metaapply.LabelSelector().WithMatchLabels(map[string]string{corev1.LabelMetadataName: system})).
		WithPodSelector(metaapply.LabelSelector().WithMatchLabels(gitfn))
	fetcher := networkingapply.NetworkPolicyPort().WithProtocol(corev1.ProtocolTCP).WithPort(intstr.FromInt32(podapi.Port))
	return networkingapply.NetworkPolicy(policyName, namespace).
		WithLabels(gitfn).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion(owner.APIVersion).WithKind(owner.Kind).WithName(owner.Name).WithUID(owner.UID)).
		WithSpec(networkingapply.NetworkPolicySpec().
			WithPodSelector(pods).
			WithPolicyTypes(networkingv1.PolicyTypeIngress).
			WithIngress(networkingapply.NetworkPolicyIngressRule().WithFrom(parts).WithPorts(fetcher)))
}

// createGuarded makes a pod behind all that its namespace allows.
func (b *Backend) createGuarded(ctx context.Context, pod *corev1.Pod, runtime v1.Runtime) error {
	// The policy is written for each pod, which also repairs one that was changed or deleted.
	err := b.applyPolicy(ctx, pod.Namespace)
	if err != nil && hasOpenPort(runtime) {
		return fmt.Errorf("write the NetworkPolicy %s: %w", policyName, err)
	} else if err != nil && !apierrors.IsNotFound(err) {
		b.log.Warn("cannot write a NetworkPolicy", "namespace", pod.Namespace, "error", err)
	}

	pods := b.core.Pods(pod.Namespace)
	refused, _ := b.refusedFirewall.Load(pod.Namespace)
	if at, ok := refused.(time.Time); !hasOpenPort(runtime) || !fitsFirewall(&pod.Spec) || ok && time.Since(at) < refusalMemory {
		_, err = pods.Create(ctx, pod, metav1.CreateOptions{})
		return err
	}
	guarded := pod.DeepCopy()
	guarded.Spec.InitContainers = slices.Insert(guarded.Spec.InitContainers, 0, firewall(containerOf(&pod.Spec, fetcherContainer)))
	// Pod Security refuses with 403. Webhooks and admission policies also use 400 and 422.
	_, err = pods.Create(ctx, guarded, metav1.CreateOptions{})
	if !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err) {
		return err
	}
	if _, err = pods.Create(ctx, pod, metav1.CreateOptions{}); err == nil {
		b.refusedFirewall.Store(pod.Namespace, time.Now())
	}
	return err
}

// hasOpenPort reports whether a runtime listens on podapi.ImagePort, for anybody.
func hasOpenPort(runtime v1.Runtime) bool { return backend.KindOf(runtime) == backend.FissionImage }

// fitsFirewall is false for a pod on the node's network, whose rules are not gitfn's
// to change, and for one whose port the kubelet must reach for a probe or a hook.
func fitsFirewall(spec *corev1.PodSpec) bool {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if slices.ContainsFunc(kubeletPorts(&container), func(port intstr.IntOrString) bool {
			return port.IntValue() == podapi.ImagePort || slices.ContainsFunc(container.Ports, func(named corev1.ContainerPort) bool {
				return named.Name == port.String() && named.ContainerPort == podapi.ImagePort
			})
		}) {
			return false
		}
	}
	return !spec.HostNetwork
}

// kubeletPorts returns the ports of a container that the kubelet connects to.
func kubeletPorts(container *corev1.Container) (ports []intstr.IntOrString) {
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		if probe != nil && probe.HTTPGet != nil {
			ports = append(ports, probe.HTTPGet.Port)
		} else if probe != nil && probe.TCPSocket != nil {
			ports = append(ports, probe.TCPSocket.Port)
		}
	}
	if hooks := container.Lifecycle; hooks != nil {
		for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
			if hook != nil && hook.HTTPGet != nil {
				ports = append(ports, hook.HTTPGet.Port)
			}
		}
	}
	return ports
}

// firewall returns the container that closes the port before any other starts. It mounts
// nothing, and is added after the podSpec, so that no tenant can borrow its capability.
func firewall(fetcher *corev1.Container) corev1.Container {
	security := restricted()
	// Kubernetes gives added capabilities only to root.
	security.RunAsNonRoot, security.RunAsUser = new(false), new(int64(0))
	security.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	return corev1.Container{
		Name: firewallContainer, Image: fetcher.Image, ImagePullPolicy: fetcher.ImagePullPolicy,
		Command:         []string{podapi.Program, "close-port", strconv.Itoa(podapi.ImagePort)},
		SecurityContext: security, Resources: fetcher.Resources,
	}
}

// checkClosed finds out whether a new pod's port takes connections from other pods. Neither
// guard lets poolmgr through, and nothing else tells whether a network enforces policies.
func (b *Backend) checkClosed(pod *corev1.Pod) {
	if !b.connects(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(podapi.ImagePort))) {
		b.exposed.Delete(pod.Namespace)
	} else if _, known := b.exposed.Swap(pod.Namespace, true); !known {
		b.log.Warn(exposure(pod.Namespace))
	}
}

func connects(address string) bool {
	conn, err := net.DialTimeout("tcp", address, askTimeout)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func exposure(namespace string) string {
	return fmt.Sprintf("other pods can call Fission images in namespace %s, and load code into them, at port %d; "+
		"use a network that enforces NetworkPolicies, let the namespace admit NET_ADMIN, or use one of gitfn's own runtimes",
		namespace, podapi.ImagePort)
}

// Warnings implements backend.Instances. A pod honours every setting, but may be open to others.
func (b *Backend) Warnings(spec *v1.FunctionVersionSpec) []string {
	if _, exposed := b.exposed.Load(spec.Namespace); exposed && hasOpenPort(spec.Runtime) {
		return []string{exposure(spec.Namespace)}
	}
	return nil
}
