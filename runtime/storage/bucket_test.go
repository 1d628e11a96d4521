package storage_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/storage"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// startSeaweed runs a real S3 server on loopback, with the bucket "gitfn", and
// puts its credentials in the environment.
func startSeaweed(t *testing.T) (endpoint string) {
	weed, dir := need.Tool(t, "weed"), t.TempDir()
	t.Setenv("AWS_ACCESS_KEY_ID", "test-key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
	t.Setenv("AWS_SESSION_TOKEN", "")
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=30", "-volume.minFreeSpace=10MiB", "-s3", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	var ports []string
	var sockets []string // No flag moves these.
	for _, part := range []string{"s3", "master", "volume", "filer"} {
		for _, flag := range []string{"port", "port.grpc"} {
			port := need.Port(t)
			ports, args = append(ports, port), append(args, fmt.Sprintf("-%s.%s=%s", part, flag, port))
			sockets = append(sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, port))
		}
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), weed, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, log, log, append(os.Environ(), "WEED_MASTER_VOLUME_GROWTH_COPY_1=1") // It pauses after each new volume.
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait()
		for _, socket := range sockets {
			_ = os.Remove(socket)
		}
	})

	client, err := minio.New("127.0.0.1:"+ports[0], &minio.Options{Creds: credentials.NewEnvAWS(), MaxRetries: 1})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
	defer cancel()
	poll.Until(t, "SeaweedFS takes an object", func() bool {
		_ = client.MakeBucket(ctx, "gitfn", minio.MakeBucketOptions{}) // It is there after the first success.
		_, err = client.PutObject(ctx, "gitfn", "logs/not/ours", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		return err == nil
	}, func() string {
		output, _ := os.ReadFile(log.Name())
		return fmt.Sprintf("%v\n%s", err, output)
	})
	return client.EndpointURL().String()
}

func TestBucket(t *testing.T) {
	endpoint := startSeaweed(t)
	for name, check := range behaviours {
		t.Run(name, func(t *testing.T) {
			check(t, storage.Config{Dir: t.TempDir(), S3: &storage.S3{Endpoint: endpoint, Bucket: "gitfn", Prefix: "/tests/" + rand.Text()}})
		})
	}
	t.Run("the prefix can be empty", func(t *testing.T) {
		s, _ := start(t, storage.Config{Dir: t.TempDir(), S3: &storage.S3{Endpoint: endpoint, Bucket: "gitfn", Region: "us-east-1"}})
		if got := get(t, s, "logs/not/ours"); got != "x" {
			t.Errorf("the object is %q", got)
		}
	})

	for name, c := range map[string]struct{ endpoint, bucket, secret, want string }{
		"a missing bucket":    {endpoint, "absent", "test-secret", `has no bucket "absent"; create it`},
		"a wrong secret":      {endpoint, "gitfn", "wrong", "refused the credentials"},
		"no credentials":      {endpoint, "gitfn", "", "set AWS_ACCESS_KEY_ID"},
		"no bucket":           {endpoint, "", "test-secret", "s3.bucket is empty"},
		"no scheme":           {strings.TrimPrefix(endpoint, "http://"), "gitfn", "test-secret", "write it as https://HOST"},
		"a bucket in the URL": {endpoint + "/gitfn", "gitfn", "test-secret", "without the bucket"},
	} {
		t.Run(name+" is named at the start", func(t *testing.T) {
			t.Setenv("AWS_SECRET_ACCESS_KEY", c.secret)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			listening, _ := wire.InMemory()
			err := storage.Run(ctx, storage.Config{Dir: t.TempDir(), S3: &storage.S3{Endpoint: c.endpoint, Bucket: c.bucket}, Endpoint: listening})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("the error is %v, want %q", err, c.want)
			}
		})
	}
}
