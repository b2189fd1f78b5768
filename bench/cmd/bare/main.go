// Command bare is the benchmark's yardstick: net/http over mutual TLS, reading each
// request to its end and sending one fixed reply.
package main

import (
	"io"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
)

type options struct {
	Listen string `required:"" help:"Address to listen on."`
	SVID   string `required:"" name:"svid" type:"existingdir" help:"Folder of the server's SVID."`
	Reply  []byte `required:"" type:"filecontent" help:"File that holds the reply."`
	Verify bool   `help:"Verify one Ed25519 signature for each request."`
}

func main() {
	var o options
	parsed := kong.Parse(&o)
	parsed.FatalIfErrorf(serve(o))
}

func serve(o options) error {
	identity, err := checkapi.LoadIdentity(o.SVID)
	if err != nil {
		return err
	}
	contentType, contentLength := []string{"application/json"}, []string{strconv.Itoa(len(o.Reply))}
	// No timeouts: they cost timers, and the yardstick should be as fast as it can be.
	server := http.Server{
		Addr:      o.Listen,
		TLSConfig: identity.ServerTLS(),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
			w.Header()["Content-Type"], w.Header()["Content-Length"] = contentType, contentLength
			_, _ = w.Write(o.Reply) // The client reports a broken connection.
		}),
	}
	if o.Verify {
		if server.Handler, err = verifying(server.Handler); err != nil {
			return err
		}
	}
	return server.ListenAndServeTLS("", "")
}

// verifying verifies a signature before each request. It takes turns among many, as a server
// of new tokens would, so that the processor cannot learn the branches of one.
func verifying(next http.Handler) (http.Handler, error) {
	issuer, err := checkapi.NewIssuer(checkapi.IssuerURL)
	if err != nil {
		return nil, err
	}
	signatures, err := issuer.Signatures(1000)
	if err != nil {
		return nil, err
	}
	var turn atomic.Uint64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := signatures[turn.Add(1)%uint64(len(signatures))].Verify(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	}), nil
}
