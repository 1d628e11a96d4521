// Package replicas finds the pods behind one of gitfn's Services, from its
// EndpointSlices, and talks to them one by one.
package replicas

import (
	"net"
	"strconv"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// replica is one pod of a Service.
type replica struct {
	pod  string
	ip   string
	port int
	// ready says that the Service sends it new connections.
	ready bool
}

func (r replica) address() string { return net.JoinHostPort(r.ip, strconv.Itoa(r.port)) }

func selector(service string) string { return discoveryv1.LabelServiceName + "=" + service }

// replicasOf returns the pods in a slice, if it has the named port.
func replicasOf(slice *discoveryv1.EndpointSlice, portName string) (found []replica) {
	for _, port := range slice.Ports {
		if port.Port == nil || len(slice.Ports) > 1 && ptr.Deref(port.Name, "") != portName {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil && len(endpoint.Addresses) > 0 {
				found = append(found, replica{
					endpoint.TargetRef.Name, endpoint.Addresses[0], int(*port.Port),
					ptr.Deref(endpoint.Conditions.Ready, true),
				})
			}
		}
	}
	return found
}
