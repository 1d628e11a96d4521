// Command standin acts as a Fission environment image, and as a builder image's
// build command. It is written from Fission's contract and uses nothing of gitfn's.
//
// As an environment image, make it the entry point of an image that has /bin/sh.
// It behaves as Fission's binary environment does, on port 8888:
//
//	POST /specialize     loads /userfunc/user
//	POST /v2/specialize  loads the message's filepath; in a folder, its functionName
//	GET  /healthz        200
//	anything else        runs `/bin/sh FILE`, from the body to the answer
//
// A load gives 200. A failed load, a second load and a call before the load give
// 400, and a script that fails gives 500. A call with the header "X-Standin: report"
// runs nothing, and gets a report, as JSON, of all that the image was given.
//
// As a builder, run `standin build`, or install it under the name `build`. It runs
// the source's build.sh, if there is one, and copies $SRC_PKG to $DEPLOY_PKG.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
)

func main() {
	log.SetFlags(0)
	address := flag.String("listen", ":8888", "the address to listen on")
	root := flag.String("root", "/", "the folder that holds userfunc, secrets and configs")
	flag.Parse()
	if filepath.Base(os.Args[0]) == "build" || flag.Arg(0) == "build" {
		if err := build(os.Getenv("SRC_PKG"), os.Getenv("DEPLOY_PKG")); err != nil {
			log.Fatal(err)
		}
		return
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, (&environment{root: *root}).routes()))
}
