// Command service is a small compute API that enforces Corbel's decisions. Its
// operations are those of examples/cloud.yaml; docs/go-client.md shows how to run it.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/corbel-iam/corbel/client"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8774", "address to serve on")
	replicas := flag.String("replicas", "127.0.0.1:8471", "internal addresses of Corbel's nodes, with commas between them")
	svidDir := flag.String("svid", "", "folder of this service's SVID")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(*listen, client.Config{Replicas: strings.Split(*replicas, ","), SVIDDir: *svidDir}); err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(address string, config client.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	corbel, err := client.New(config)
	if err != nil {
		return err
	}
	defer corbel.Close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	slog.Info("serving", "listen", listener.Addr().String())

	server := &http.Server{Handler: newAPI(corbel), ReadHeaderTimeout: 5 * time.Second}
	drained := make(chan error, 1)
	context.AfterFunc(ctx, func() { drained <- server.Shutdown(context.Background()) })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-drained
}
