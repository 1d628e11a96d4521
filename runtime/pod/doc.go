// Package pod runs instances and builds as pods.
//
// An instance's pod is described in package podapi. It never restarts, and it
// outlives poolmgr: its sidecar tells what it has loaded, and its tokens follow
// from its name. The API server is needed to make and remove pods, never to load
// or to serve. A Backend is safe for concurrent use.
//
// A Backend needs these permissions:
//
//	pods             create, list, watch, patch, delete   in every namespace
//	pods/log         get                                  in every namespace
//	events           list                                 in every namespace (core group)
//	networkpolicies  create, patch                        only gitfn-pods, in every namespace
//	clusterroles     get                                  only Config.Owner
//
// Package pool adds get, list and watch on Secrets and ConfigMaps, and what the
// live view reads.
package pod
