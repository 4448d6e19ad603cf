package inspectcmd

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/viewer/frame"
)

const defaultListen = "127.0.0.1:7878"

type serveOptions struct {
	listen string
	hosts  []string
}

func serveFlags(cmd *cobra.Command, options *serveOptions) {
	cmd.Flags().StringVar(&options.listen, "listen", defaultListen, "the `address` to serve on")
	cmd.Flags().StringArrayVar(&options.hosts, "allow-host", nil, "accept this host `name` too")
}

// serve prints the address and serves pages until it is interrupted.
func serve(cmd *cobra.Command, options serveOptions, pages http.Handler) error {
	ctx, stop := cli.UntilInterrupted(cmd)
	defer stop()
	listen := frame.Options{Address: options.listen, Token: os.Getenv("BELLJAR_VIEW_TOKEN"), Hosts: options.hosts}
	server, err := frame.Listen(listen)
	if errors.Is(err, syscall.EADDRINUSE) && !cmd.Flags().Changed("listen") {
		listen.Address = "127.0.0.1:0"
		server, err = frame.Listen(listen)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), server.URL())
	cli.Progress(cmd, "Paste that address into a browser. It holds the token, so keep it off command lines, "+
		"which other accounts can see.\nCtrl-C stops the server.")
	return server.Serve(ctx, pages)
}
