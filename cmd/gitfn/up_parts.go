package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"

	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/deploy/controlplane"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/drain"
	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/scrape"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler"
	"gitfn.dev/gitfn/router"
	"gitfn.dev/gitfn/runtime/builder"
	"gitfn.dev/gitfn/runtime/pool"
	"gitfn.dev/gitfn/runtime/process"
	"gitfn.dev/gitfn/runtime/queue"
	"gitfn.dev/gitfn/runtime/storage"
	"gitfn.dev/gitfn/runtime/timer"
	"gitfn.dev/gitfn/runtime/watcher"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// serve runs every part in this process, until ctx ends or one fails.
func (o *upOptions) serve(ctx context.Context, repository *v1.Repository, source local.Source) (err error) {
	log := o.logger(repository, 1)
	plane, err := controlplane.Start(ctx, controlplane.Config{Dir: o.data, Log: o.logger(repository, 2)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Close()) }()
	sockets, err := o.openListeners()
	if err != nil {
		return err
	}
	defer sockets.close()
	admin := sockets.admin
	sandbox, err := o.sandbox(repository, source, sockets, log)
	if err != nil {
		return err
	}

	// The parts need their watches while they drain.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	cluster, err := kube.Connect(watching, plane.Config(), kube.SystemNamespace)
	if err != nil {
		return err
	}
	token, err := install(ctx, cluster, repository, source, urlOf(admin))
	if err != nil {
		return err
	}
	view, follow, err := live.Read(watching, cluster, grants.All(), log)
	if err != nil {
		return err
	}
	if withdraw, err := local.Announce(source.URL, o.data); err != nil {
		log.Debug("client commands will need --data", "error", err)
	} else {
		defer withdraw()
	}

	metrics := newRegistry()
	front := o.front(sockets, cluster, view, metrics, log)
	storageEnd, storageWire := inMemory(protocol.StoragePart)
	builderEnd, builderWire := inMemory(protocol.BuilderPart)
	poolEnd, poolWire := inMemory(protocol.PoolmgrPart)
	routerEnd, routerWire := inMemory(protocol.RouterPart)
	timerEnd, timerWire := inMemory(protocol.TimerPart)
	queueEnd, queueWire := inMemory(protocol.QueuePart)
	// These may ask everything. They are for the reconciler, and for the backend, which stands in for pods.
	toStorage, toPool, toRouter := protocol.Storage{Client: storageWire}, protocol.Pool{Client: poolWire}, protocol.Router{Client: routerWire}
	routerAs := func(caller string) protocol.Router { return protocol.Router{Client: routerEnd.As(caller)} }
	storageAs := func(caller string) protocol.Storage { return protocol.Storage{Client: storageEnd.As(caller)} }
	queueAs := func(caller string) protocol.Queue { return protocol.Queue{Client: queueEnd.As(caller)} }
	backend, err := process.New(process.Config{
		Dir: filepath.Join(o.data, "run"), DataDir: filepath.Join(o.data, "functions"), Sandbox: sandbox, MaxPrograms: o.confine.maxInstances,
		Storage: toStorage, Router: toRouter, Limits: o.specLimits.Archive(), Log: log,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backend.Close()) }()

	queuePart := queue.New(queue.Config{
		View: view, Cluster: cluster, Router: routerAs(protocol.QueuePart),
		Dir: filepath.Join(o.data, "queue"), Endpoint: queueEnd, Metrics: metrics, Log: log,
	})
	signIn := api.SignIn{Code: rand.Text()}
	log.Info(fmt.Sprintf("gitfn %s follows %s\nfunctions  %s\nadmin      %s\ndashboard  %s\nkubeconfig %s",
		version, source.URL, front.url, urlOf(admin), signIn.Link(urlOf(admin), ""), local.Kubeconfig(o.data)))
	defer context.AfterFunc(ctx, func() { log.Info("stopping, once open requests have ended; a second signal stops at once") })()
	defer kube.Background(ctx, func(ctx context.Context) { showFirstSync(ctx, urlOf(admin), token, o.progress) })()
	// The watches and the first sync read every object, which takes all cores for a while.
	// Callers that have waited for this start go first.
	caughtUp := make(chan struct{})
	stages, routerStopped := drain.WithRouter(ctx)
	runRouter := func(ctx context.Context, config router.Config) error {
		defer routerStopped()
		return observedRouter(o.accessLog)(ctx, config)
	}
	return runStages(stages,
		[]part{
			with(runRouter, router.Config{
				View: view, Pool: protocol.Pool{Client: poolEnd.As(protocol.RouterPart)}, Public: front.listener, Front: front.wrap, Internal: routerEnd,
				Queue: queueAs(protocol.RouterPart), Sole: true, SpoolDir: o.data, CaughtUp: func() { close(caughtUp) },
				Fallback: o.fallback.url, Proxies: o.proxies, Limits: o.requestLimits, Metrics: metrics, Log: log,
			}),
			with(timer.Run, timer.Config{View: view, Cluster: cluster, Router: routerAs(protocol.TimerPart), Queue: queueAs(protocol.TimerPart), Endpoint: timerEnd, Metrics: metrics, Log: log}),
			with(watcher.Run, watcher.Config{View: view, Cluster: cluster, REST: plane.Config(), Router: routerAs(protocol.WatcherPart), Queue: queueAs(protocol.WatcherPart), Metrics: metrics, Log: log}),
			queuePart.Deliver,
		},
		[]part{front.run, after(caughtUp, with(reconciler.Run, reconciler.Config{
			Cluster: cluster, REST: plane.Config(), View: view,
			Storage: toStorage, Builder: protocol.Builder{Client: builderWire}, Pool: toPool, Router: toRouter, Timer: protocol.Timer{Client: timerWire},
			Queue: protocol.Queue{Client: queueWire}, Admin: admin, AdminToken: token, SignIn: signIn, PublicURL: front.url,
			PrivateMetrics: scrape.IsLoopback(admin) && len(o.https.config.Domains) == 0,
			Dir:            filepath.Join(o.data, "reconciler"), Limits: o.specLimits, Grants: grants.All(), AgeKeys: local.AgeKeys, Metrics: metrics, Log: log,
		}))},
		[]part{
			sweepPreviewData(view, backend),
			with(pool.Run, pool.Config{View: view, Cluster: cluster, Backend: backend, MaxInstances: o.confine.maxInstances, Storage: storageAs(protocol.PoolmgrPart), Endpoint: poolEnd, Metrics: metrics, Log: log}),
			with(builder.Run, builder.Config{Cluster: cluster, Backend: backend, Storage: storageAs(protocol.BuilderPart), Endpoint: builderEnd, Limits: o.specLimits, TrustPreviews: sandbox == nil, Metrics: metrics, Log: log}),
		},
		[]part{queuePart.Serve, with(storage.Run, storage.Config{Dir: filepath.Join(o.data, "storage"), Endpoint: storageEnd, Log: log})},
		[]part{after(caughtUp, follow)},
	)
}

// inMemory returns a part's Endpoint, which holds callers to protocol.Calls as on a cluster.
func inMemory(part string) (wire.Endpoint, *wire.Client) {
	endpoint, client := wire.InMemory()
	endpoint.Calls = protocol.Calls[part]
	return endpoint, client
}
