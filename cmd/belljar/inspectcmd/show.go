package inspectcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

type showOptions struct {
	attempt, session, call int
	request, response      int
	stream, file           string
	raw, full              bool
}

func newShow() *cobra.Command {
	var options showOptions
	cmd := &cobra.Command{
		Use:   "show RUN TRIAL",
		Short: "Read one trial: its prompt, calls, findings and answer",
		Long: "Show prints every session of a trial in order. --raw, --request, --response and --file give stored bytes:\n" +
			"exactly as they are when the output is piped, and with control characters escaped on a terminal.",
		Example: "  belljar show run locks.baseline.1\n  belljar show run locks.baseline.1 --call 3\n" +
			"  belljar show run locks.baseline.1 --raw > stream.jsonl\n  belljar show run locks.baseline.1 --request 2 | jq .",
		Args:              cli.Arguments(2, 2),
		ValidArgsFunction: cli.CompleteTrial,
		RunE:              func(cmd *cobra.Command, args []string) error { return runShow(cmd, args[0], args[1], options) },
	}
	flags := cmd.Flags()
	flags.IntVar(&options.call, "call", 0, "show only call `N`, in full; with --raw, the response that asked for it")
	flags.IntVar(&options.attempt, "attempt", 0, "show attempt `N` instead of the latest")
	flags.IntVar(&options.session, "session", 0, "show only session `N`")
	flags.BoolVar(&options.full, "full", false, "do not shorten long texts")
	flags.BoolVar(&options.raw, "raw", false, "print the client's own output")
	flags.StringVar(&options.stream, "stream", "", "print this stream: stdout, stderr or kernel")
	flags.IntVar(&options.request, "request", 0, "print request `N` as the model saw it")
	flags.IntVar(&options.response, "response", 0, "print response `N` as the provider gave it")
	flags.StringVar(&options.file, "file", "", "print a file that was collected from the container")
	cli.JSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "stream", "request", "response", "file")
	cmd.MarkFlagsMutuallyExclusive("call", "stream", "request", "response", "file")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	return cmd
}

func runShow(cmd *cobra.Command, dir, id string, options showOptions) error {
	for _, name := range []string{"call", "attempt", "session", "request", "response"} {
		if n, _ := cmd.Flags().GetInt(name); n < 1 && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is %d: the numbers start at 1", name, n)
		}
	}
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	wantsBytes := options.raw || options.stream != "" || options.file != "" || options.request > 0 || options.response > 0
	read := derive.Recorded
	if wantsBytes && options.call == 0 {
		read = derive.Sessions
	}
	trace, err := read(run, id, options.attempt)
	if err == nil {
		err = narrow(trace, options)
	}
	if err != nil {
		return err
	}
	switch {
	case wantsBytes:
		refs, err := rawRefs(trace, options)
		if err != nil {
			return err
		}
		stdout := newSafeWriter(os.Stdout)
		_, err = io.Copy(stdout, run.Join(refs))
		return errors.Join(err, stdout.Close())
	case cli.WantsJSON(cmd):
		return cli.PrintJSON(cmd, trace)
	}
	return printTranscript(cmd.OutOrStdout(), run, trace, options)
}

// narrow keeps only the session or call that was asked for.
func narrow(trace *traces.Trace, options showOptions) error {
	if n := options.session; n > 0 {
		all := len(trace.Sessions)
		trace.Sessions = slices.DeleteFunc(trace.Sessions, func(s traces.Session) bool { return s.Number != n })
		trace.Steps = slices.DeleteFunc(trace.Steps, func(s traces.Step) bool { return s.Session != n })
		if len(trace.Sessions) == 0 {
			return fmt.Errorf("trial %s has no session %d: it has %d", trace.ID, n, all)
		}
	}
	if n := options.call; n > 0 {
		last := 0
		trace.Steps = slices.DeleteFunc(trace.Steps, func(s traces.Step) bool {
			if s.Call != nil {
				last = max(last, s.Call.Number)
			}
			return s.Call == nil || s.Call.Number != n
		})
		if len(trace.Steps) == 0 {
			return fmt.Errorf("trial %s has no call %d: it made %d", trace.ID, n, last)
		}
	}
	return nil
}

func rawRefs(trace *traces.Trace, options showOptions) (refs []traces.Ref, err error) {
	if options.call > 0 {
		options.response = trace.Steps[0].Exchange
		if options.response == 0 {
			return nil, fmt.Errorf("call %d was not seen on the wire: it is on line %d of what --raw prints without --call",
				options.call, trace.Steps[0].Line)
		}
	}
	if options.request > 0 || options.response > 0 {
		return exchangeRefs(trace, options)
	}
	if options.file != "" {
		return fileRefs(trace, options.file)
	}
	stream := traces.Stream(options.stream)
	if stream == "" {
		stream = traces.Stdout
	} else if !slices.Contains([]traces.Stream{traces.Stdout, traces.Stderr, traces.Kernel}, stream) {
		return nil, fmt.Errorf("--stream is %q: choose stdout, stderr or kernel", stream)
	}
	for _, s := range trace.Sessions {
		if s.Started.Role == traces.RoleSubject || options.session > 0 {
			refs = append(refs, s.Output[stream]...)
		}
	}
	return refs, nil
}

func exchangeRefs(trace *traces.Trace, options showOptions) ([]traces.Ref, error) {
	n, count := max(options.request, options.response), 0
	for _, s := range trace.Sessions {
		for _, x := range s.Exchanges {
			count++
			switch {
			case x.Request.Exchange != n:
			case options.request > 0 && x.Request.Forwarded != nil:
				return []traces.Ref{*x.Request.Forwarded}, nil
			case options.request > 0:
				return []traces.Ref{x.Request.Sent}, nil
			case x.Response != nil && x.Response.Answered != nil:
				return []traces.Ref{*x.Response.Answered}, nil
			default:
				return nil, fmt.Errorf("the provider gave no response to request %d", n)
			}
		}
	}
	return nil, fmt.Errorf("trial %s has no request %d: it made %d", trace.ID, n, count)
}

func fileRefs(trace *traces.Trace, name string) ([]traces.Ref, error) {
	if !path.IsAbs(name) {
		name = path.Join(incontainer.Workspace, name)
	}
	for _, s := range slices.Backward(trace.Sessions) {
		if s.Started.Experiment != "" && len(trace.Sessions) > 1 { // Its reward is not the trial's. --session can still ask for it.
			continue
		}
		for _, files := range slices.Backward(s.Files) {
			for _, file := range files.Files {
				named := file.Path == name || filename.Text(file.Path) == name
				if named && file.Data != nil {
					return []traces.Ref{*file.Data}, nil
				} else if named {
					return nil, fmt.Errorf("the contents of %s were not kept: %s", name, cmp.Or(file.Omitted, "its kind is "+file.Kind))
				}
			}
		}
	}
	return nil, fmt.Errorf("%s was not collected: `belljar show` without --file lists the files that were", name)
}
