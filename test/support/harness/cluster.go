package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/poll"
)

const (
	// System is the namespace of the installation under test.
	System = "gitfn-system"
	// Instances selects the pods of functions.
	Instances = "gitfn.dev/role=instance"
	// domain has a host for each test. No name server knows it: dial does.
	domain = ".gitfn.test"
)

// router holds the address of the routers' node port.
var router atomic.Value

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasSuffix(address, domain+":80") {
		address = router.Load().(string)
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}

// Resolve returns a URL that a program without dial reaches, and the Host to send there.
func Resolve(url string) (reachable, host string) {
	host, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	if strings.HasSuffix(host, domain) {
		return "http://" + router.Load().(string) + "/" + path, host
	}
	return url, host
}

// OnCluster reports whether the tests run against a cluster.
func OnCluster() bool { return os.Getenv("GITFN_CLUSTER") != "" }

// NotOnCluster skips what needs `gitfn up`, or no gitfn at all.
func NotOnCluster(t testing.TB) {
	if OnCluster() {
		t.Skip("not for a cluster")
	}
}

// Cluster is the installation that all tests share. Its Site is gitfn's own namespace.
type Cluster struct {
	*Site
	Core corev1client.CoreV1Interface
}

// Connect returns the cluster. If the test fails, it shows what the parts have logged since.
func Connect(t testing.TB) *Cluster {
	t.Helper()
	if !OnCluster() {
		t.Fatal("there is no cluster; run `make test-cluster`")
	}
	c := &Cluster{Site: &Site{t: t, home: t.TempDir(), Namespace: System, kubeconfig: os.Getenv("GITFN_CLUSTER")}}
	c.Core = corev1client.NewForConfigOrDie(c.RESTConfig())
	c.metrics = func() string { return c.scrape("") }
	c.FindRouter()
	began := time.Now().Format(time.RFC3339)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Kubectl("", "get", "pods", "--all-namespaces", "-o", "wide").Output,
				c.Kubectl("", "logs", "-l", Part(""), "--prefix", "--tail", "60", "--since-time", began).Output)
		}
	})
	return c
}

// Part returns the selector of a part's pods, or with "" of all parts'.
func Part(name string) string {
	if name == "" {
		return "app.kubernetes.io/name=gitfn"
	}
	return "app.kubernetes.io/component=" + name
}

// FindRouter looks the routers' address up, which a new installation changes.
func (c *Cluster) FindRouter() {
	c.t.Helper()
	service, err := c.Core.Services(System).Get(context.Background(), "gitfn-router", metav1.GetOptions{})
	c.check(err)
	node := c.Pods(System, Part("router"))[0].Status.HostIP
	router.Store(net.JoinHostPort(node, strconv.Itoa(int(service.Spec.Ports[0].NodePort))))
}

// Pods returns the pods that match a selector, those that are ending too.
func (c *Cluster) Pods(namespace, selector string) []corev1.Pod {
	c.t.Helper()
	list, err := c.Core.Pods(namespace).List(context.Background(), metav1.ListOptions{LabelSelector: selector})
	c.check(err)
	return list.Items
}

// NewSite makes a namespace with a host of its own, and no Repository yet.
// Only pods that meet the restricted Pod Security Standard can run in it.
func (c *Cluster) NewSite() *Site {
	c.t.Helper()
	namespace, err := c.Core.Namespaces().Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "gitfn-test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	c.check(err)
	name := namespace.Name
	s := &Site{
		URL: "http://" + name + domain, Namespace: name, t: c.t, home: c.home, kubeconfig: c.kubeconfig,
		flags: []string{"--kubeconfig", c.kubeconfig, "--repo", name + "/main"}, metrics: func() string { return c.scrape(name) },
	}
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Log(s.Kubectl("", "get", "repositories,functions,pods", "-o", "wide").Output, s.Kubectl("", "events", "--types", "Warning").Output)
		}
		// The namespace would take them along, but only after some seconds, while the next test starts its own.
		s.Kubectl("", "delete", "repositories", "--all").Want(c.t, 0)
		c.check(c.Core.Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}))
		c.check(c.Core.Pods(name).DeleteCollection(context.Background(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}, metav1.ListOptions{}))
	})
	poll.Until(c.t, "the namespace admits pods", func() bool {
		_, err := c.Core.ServiceAccounts(name).Get(context.Background(), "default", metav1.GetOptions{})
		return err == nil
	})
	return s
}

// Host returns the host of a Site on a cluster.
func (s *Site) Host() string { return s.Namespace + domain }

// Follow makes a Site whose Repository follows repo, through a git server that wants a password.
func (c *Cluster) Follow(repo *gitserver.Repo) *Site {
	c.t.Helper()
	server, s := repo.HTTP(gitserver.HTTPOptions{Username: "deploy", Password: "tok123"}), c.NewSite()
	_, err := c.Core.Secrets(s.Namespace).Create(context.Background(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "git"}, Data: server.Credentials}, metav1.CreateOptions{})
	c.check(err)
	s.Kubectl(Object("Repository", "main", "url: "+server.URL, "host: "+s.Host(), "secretRef: {name: git}"), "create", "-f", "-").Want(c.t, 0)
	return s
}

// scrape returns the metrics of all parts, but for the series of other namespaces than this one.
func (c *Cluster) scrape(namespace string) string {
	var all []string
	secret, err := c.Core.Secrets(System).Get(context.Background(), "gitfn-metrics", metav1.GetOptions{})
	c.check(err)
	for _, pod := range c.Pods(System, Part("")) {
		if pod.DeletionTimestamp == nil {
			text, err := c.Core.RESTClient().Get().Namespace(System).Resource("pods").Name(pod.Name+":8889").SubResource("proxy").Suffix("metrics").
				SetHeader("X-Gitfn-Token", string(secret.Data["token"])).DoRaw(context.Background())
			c.check(err)
			all = slices.AppendSeq(all, strings.Lines(string(text)))
		}
	}
	return strings.Join(slices.DeleteFunc(all, func(line string) bool {
		return namespace != "" && strings.Contains(line, `namespace="`) && !strings.Contains(line, fmt.Sprintf("namespace=%q", namespace))
	}), "")
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
