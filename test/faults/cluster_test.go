//go:build cluster

package faults

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/brokers"
	"gitfn.dev/gitfn/test/support/harness"
)

var parts = []string{"router", "reconciler", "poolmgr", "builder", "storage", "timer", "watcher", "queue", "nats"}

// ownMoments says when to kill the parts that have no work at most moments. A short run has time for only one kill of each.
var ownMoments = map[string]string{"builder": "in a build", "timer": "in a tick", "queue": "in a message", "nats": "in an asynchronous call"}

// pods is a run against the test cluster, where each part and the API server can die alone.
type pods struct {
	*run
	cluster *harness.Cluster
}

func TestCluster(t *testing.T) {
	if os.Getenv("GITFN_OWN_CLUSTER") == "" {
		t.Skip("only cluster.sh can kill a part's process, and stop its API server")
	}
	p := &pods{run: newRun(t), cluster: harness.Connect(t)}
	nats := brokers.StartNATS(t, "")
	nats.Create("work")
	p.broker = "broker: {type: nats, servers: [" + nats.Spec().Servers[0] + "]}"
	p.publish = func(body string) error {
		_, err := nats.JS.Publish(t.Context(), "work", []byte(body))
		return err
	}
	p.log = func() string {
		return p.cluster.Kubectl("", "logs", "-l", harness.Part(""), "--prefix", "--tail", "-1", "--since-time", p.start.Format(time.RFC3339)).Output
	}
	defer p.judge()
	p.pushFirst()
	p.site = p.cluster.NewSite()
	p.site.Kubectl(harness.Object("Repository", "main", "url: "+p.git.url, "branch: main", "interval: 200ms", "host: "+p.site.Host()), "create", "-f", "-").Want(t, 0)
	p.findRouters()
	p.begin()
	goroutines := p.goroutines()

	moments := p.moments()
	at := func(name string) []moment {
		return slices.DeleteFunc(slices.Clone(moments), func(m moment) bool { return m.name != name })
	}
	var neighbours []fault
	if *soak > 0 {
		neighbours = p.neighbours()
	}
	p.playUntil(1, func() []round {
		rounds := p.deal(moments, p.stopAPI(), p.loseStorage(), p.deaths()[0])
		for _, part := range parts {
			if own := ownMoments[part]; own != "" && *soak == 0 {
				rounds = append(rounds, p.deal(at(own), p.kill(part))...)
			} else {
				rounds = append(rounds, p.deal(moments, p.kill(part))...)
			}
		}
		if *soak > 0 {
			rounds = slices.Concat(rounds, p.badCommits(), p.gitFaults(), p.deal(moments, append(p.deaths()[1:], p.failWork())...), p.deal([]moment{p.beforePush()}, neighbours...))
		}
		return rounds
	})

	p.settle()
	p.census("instances and their children", 0, p.witness.living)
	p.census("pods", 2, func() int { return len(p.cluster.Pods(p.site.Namespace, "")) }) // The pool's.
	p.census("goroutines", goroutines+2*spare, p.goroutines)
}

func (p *pods) goroutines() int { return int(p.cluster.Metric("go_goroutines")) }

// running returns a part's pods, but for those that are ending.
func (p *pods) running(part string) []corev1.Pod {
	return slices.DeleteFunc(p.cluster.Pods(harness.System, harness.Part(part)), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// findRouters has the clients call each router by itself: the rules are about one router's answers.
func (p *pods) findRouters() {
	var routers []router
	for _, pod := range p.running("router") {
		routers = append(routers, router{pod.Name, "http://" + net.JoinHostPort(pod.Status.PodIP, "8888")})
	}
	p.routers.Store(&routers)
}

func (p *pods) script(args ...string) {
	harness.Run(p.t, exec.Command(harness.Path("test", "cluster", "cluster.sh"), args...)).Want(p.t, 0)
}

func (p *pods) kill(part string) fault {
	return fault{"kill -9 of the " + part, func(f *history.Fault) func() {
		before := p.running(part)
		victim := before[p.random.IntN(len(before))]
		container := victim.Status.ContainerStatuses[0]
		f.LosesAttempts = part == "router" || part == "queue" || part == "nats"
		if part == "router" {
			f.Router = victim.Name
			p.routers.Store(new(slices.DeleteFunc(slices.Clone(*p.routers.Load()), func(r router) bool { return r.name == victim.Name })))
		}
		p.script("kill", container.ContainerID)
		return func() {
			// The kubelet restarts a container at once only the first time, and then waits for up to minutes.
			if container.RestartCount > 0 {
				p.must(p.cluster.Core.Pods(harness.System).Delete(p.t.Context(), victim.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
			}
			p.require("the "+part+" is back", func() bool {
				back := slices.DeleteFunc(p.running(part), func(pod corev1.Pod) bool {
					statuses := pod.Status.ContainerStatuses
					return len(statuses) == 0 || !statuses[0].Ready || statuses[0].ContainerID == container.ContainerID
				})
				return len(back) == len(before)
			})
			p.findRouters()
		}
	}}
}

func (p *pods) stopAPI() fault {
	return fault{"a stopped API server", func(*history.Fault) func() {
		p.script("stop-api")
		return func() {
			defer p.script("start-api")
			if *soak > 0 {
				time.Sleep(time.Duration(p.random.IntN(15)) * time.Second) // Often longer than the leaders' Leases last.
			}
		}
	}}
}

func (p *pods) loseStorage() fault {
	return fault{"lost storage", func(*history.Fault) func() {
		// The move takes all at once, though storage may be writing.
		p.cluster.Kubectl("", "exec", "deployment/gitfn-storage", "--", "sh", "-c", "mv /data/objects /data/gone && rm -rf /data/gone").Want(p.t, 0)
		return p.dwell
	}}
}
