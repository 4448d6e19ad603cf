package scorecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/catalog"
	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/scoring/scan"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

type scanOptions struct {
	questions     []string
	model, budget string
	retry, dryRun bool
	batch         cli.BatchOptions
}

func newScan() *cobra.Command {
	options := scanOptions{batch: cli.BatchOptions{TrialsAreProgress: true}}
	cmd := &cobra.Command{
		Use:   "scan RUN --question TEXT",
		Short: "Have a model answer a yes-or-no question about every trace",
		Long: `Have a model read each trace, without its arm, and answer yes-or-no questions with quotes that belljar
checks. The answers are model-labelled. The report counts them by arm, and they change no verdict or score.

The built-in questions are ` + strings.Join(scan.ReadyNames(), ", ") + `.

The model is the run's scorer or else its own model, under the run's budget. Its sessions are kept in RUN.scans.
After a stop, give the same command again: nothing is paid for twice.`,
		Example: "  belljar scan run --question false-success --question 'Does it edit a file that it has not read?'\n" +
			"  belljar scan imported --question refusal --model claude-haiku-5-5 --budget 2",
		Args: cli.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return runScan(cmd, args[0], &options) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&options.questions, "question", nil, "a question's `TEXT`, or a built-in question's name; can be repeated")
	flags.StringVar(&options.model, "model", "", "a known model's `NAME`; or a YAML file with the keys model, budget, caps and client")
	flags.StringVar(&options.budget, "budget", "", "give this run's scans their own budget in `USD`")
	flags.BoolVar(&options.retry, "retry", false, "ask again where an answer was unusable")
	flags.BoolVar(&options.dryRun, "dry-run", false, "print what the model would be sent, and send nothing")
	flags.StringVar(&options.batch.Lock, "lock", "", "confirm payment with the scan's `SHA256`")
	flags.IntVar(&options.batch.Parallel, "parallel", 1, "how many sessions run at once")
	cli.CompleteFlag(cmd, "question", scan.ReadyNames())
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runScan(cmd *cobra.Command, dir string, options *scanOptions) error {
	questions, err := scan.ParseQuestions(options.questions)
	if err = errors.Join(err, options.batch.Validate(cmd)); err != nil {
		return err
	}
	if options.dryRun {
		return printPrompts(cmd, dir, questions, options)
	}
	// The run stays open for writing throughout, so that two scans cannot pay for the same sessions.
	return cli.AmendRun(dir, func(w *traces.Writer) error {
		s, err := options.newScan(w.Run(), questions)
		if err != nil {
			return err
		}
		runner := &scanRunner{cmd: cmd, writer: w, scan: s, batch: &options.batch}
		ran := runner.run()
		if ran != nil && !runner.confirmed {
			return ran
		}
		if printed := printScan(cmd, w.Run(), s); ran == nil {
			return printed
		}
		return ran
	})
}

// newScan chooses the model and the budget.
func (o *scanOptions) newScan(run *traces.Run, questions []scan.Question) (*scan.Scan, error) {
	study, err := protocol.LockOf(run)
	if err != nil {
		return nil, err
	}
	reader, err := o.reader(run, study)
	var s *scan.Scan
	if err == nil {
		s, err = scan.New(run, reader, questions, o.retry)
	}
	const remedy = "name one with --model, as in `--model claude-haiku-5-5 --budget 2`"
	if errors.Is(err, scan.ErrNoModel) {
		return nil, fmt.Errorf("%w: %s", err, remedy)
	} else if err != nil {
		return nil, err
	}
	if err := clients.Validate(s.Lock.Protocol.Client, s.Lock.Protocol.Model); err != nil {
		return nil, fmt.Errorf("the built-in agent, which every scan uses, cannot run %s (%w): for another model, %s",
			s.By.Name, err, remedy)
	}
	// The study's own model and budget were frozen with it, so --lock may name the study's lock instead of the scan's.
	if study != nil && o.model+o.budget == "" && namesLockOf(run, o.batch.Lock) {
		o.batch.Lock = s.Lock.SHA256()
	}
	return s, nil
}

func (o *scanOptions) reader(run *traces.Run, study *protocol.Lock) (scan.Reader, error) {
	first, err := run.Record(1)
	if err != nil {
		return scan.Reader{}, err
	}
	name, budget := "scan-"+first.Hash[:12], cmp.Or(study, &protocol.Lock{}).Protocol.Budget
	if o.budget != "" {
		usd, err := money.Parse(strings.TrimPrefix(o.budget, "$"))
		if err != nil || usd <= 0 {
			return scan.Reader{}, fmt.Errorf("--budget %s: give an amount in dollars above zero, such as 2.50", o.budget)
		}
		budget = &protocol.Budget{ID: name, USD: &usd}
	}
	if o.model == "" {
		reader, err := scan.StudyReader(run, study)
		if reader.Budget = budget; err == nil && o.budget != "" && reader.Model.Paid() && reader.Model.FullPrice() == nil {
			err = fmt.Errorf("--budget cannot bind %s, which has no price: leave it out", reader.Model.Name)
		}
		return reader, err
	}
	var saved []byte
	if row := catalog.Find(o.model); row != nil && budget == nil {
		return scan.Reader{}, errors.New("the run has no budget to pay the model from: give one, as in --budget 2")
	} else if row != nil {
		saved = fmt.Appendf(nil, "model: {provider: %s, name: %q}", row.Vendor, o.model)
	} else if _, err := os.Stat(o.model); err != nil {
		return scan.Reader{}, fmt.Errorf("--model %s is neither a file nor a model that `belljar models` lists: "+
			"describe any other in a YAML file, under the key model", o.model)
	}
	p, source, err := freeze.LoadModel(o.model, saved, name, budget)
	if err != nil {
		return scan.Reader{}, err
	}
	if o.budget != "" && !reflect.DeepEqual(p.Budget, budget) {
		return scan.Reader{}, fmt.Errorf("%s has a budget of its own: leave out --budget", o.model)
	}
	if p.Client.Kind != protocol.Shell {
		return scan.Reader{}, fmt.Errorf("%s: a scan always uses the built-in agent: keep only client.args", o.model)
	}
	return scan.Reader{Protocol: *p, Source: source}, nil
}

// printPrompts shows the sessions that would run next.
func printPrompts(cmd *cobra.Command, dir string, questions []scan.Question, options *scanOptions) error {
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	s, err := options.newScan(run, questions)
	if err != nil {
		return err
	}
	plan, err := s.Plan(run)
	if err != nil {
		return err
	}
	describeScan(cmd, s, plan)
	prompts := []string{}
	for _, session := range plan.Sessions {
		prompts = append(prompts, session.Prompt)
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, map[string]any{"lock": s.Lock.SHA256(), "prompts": prompts})
	}
	_, err = io.WriteString(cmd.OutOrStdout(), plain.Text(strings.Join(prompts, "\n\n")))
	return err
}

// describeScan says what a plan would read and cost, and how the model could learn an arm.
func describeScan(cmd *cobra.Command, s *scan.Scan, plan *scan.Plan) {
	p, size := s.Lock.Protocol, int64(0)
	for _, session := range plan.Sessions {
		size += int64(len(session.Prompt)) + p.Preamble.Size
	}
	cli.Progress(cmd, "%s has %s to read for %s: %s, in %s.", plain.Line(s.By.Name), format.Plural(plan.Traces, "trace"),
		format.Plural(len(s.Questions), "question"), format.Size(size), format.Plural(len(plan.Sessions), "session"))
	if plan.Long > 0 {
		cli.Progress(cmd, "Read in parts, with a last session on the notes of all its parts: %s.", format.Plural(plan.Long, "long trace"))
	}
	if p.Model.Paid() && p.Model.FullPrice() != nil {
		// A token is taken to be three bytes, and an answer with its reasoning 500 tokens.
		rates, sessions := price.Of(p.Model), int64(max(1, len(plan.Sessions)))
		one := rates.Worst(price.Bound{Input: size / 3 / sessions, Output: int64(500 * len(s.Questions)), Multiplier: 1})
		cli.Progress(cmd, "That may cost about %s USD.", format.USD(new(one*money.USD(len(plan.Sessions)+plan.Long))))
	}
	if p.Model.Paid() {
		limit := format.Count(p.Budget.Requests) + " requests"
		if p.Budget.USD != nil {
			limit = p.Budget.USD.String() + " USD"
		}
		cli.Progress(cmd, "It spends from the budget %q, of %s in all. The scan's hash is %s", p.Budget.ID, limit, s.Lock.SHA256())
	}
	if plan.Echoes > 0 {
		cli.Progress(cmd, "warning: an arm's text or name is repeated in %s, which the model reads unedited",
			format.Plural(plan.Echoes, "trace"))
	}
	for _, hint := range plan.Hints {
		cli.Progress(cmd, "warning: %s", plain.Line(hint))
	}
}

// printScan prints the counts and each answer that is not a no. Its error says whether some traces lack a usable answer.
func printScan(cmd *cobra.Command, run *traces.Run, s *scan.Scan) error {
	results, err := scoring.Evaluate(run)
	if err != nil {
		return err
	}
	asked := slices.DeleteFunc(append([]*scan.Result{}, results.Scans...), func(r *scan.Result) bool {
		return r.Model != s.By || !slices.Contains(s.Questions, r.Question)
	})
	if len(asked) == 0 {
		return nil
	}
	counts := [][]string{{"QUESTION", "ARM", "YES", "NO", "UNUSABLE", "UNSCANNED"}}
	answers, unusable := [][]string{{"QUESTION", "TRIAL", "ANSWER", "CITES", "REASON"}}, 0
	for _, result := range asked {
		title := fmt.Sprintf("%.50s", result.Question.Title())
		for _, arm := range result.Arms {
			counts = append(counts, []string{
				title, arm.Arm, fmt.Sprint(arm.Yes), fmt.Sprint(arm.No), fmt.Sprint(arm.Unusable), fmt.Sprint(arm.Unscanned),
			})
			unusable += arm.Unusable
		}
		for _, answer := range result.Answers {
			if answer.Label != scan.No {
				cites := strings.Join(answer.Places(), ", ")
				answers = append(answers, []string{title, answer.Trial, string(answer.Label), cites, answer.Reason})
			}
		}
	}
	if len(answers) > 1 && !cli.WantsJSON(cmd) {
		if err := cli.PrintTable(cmd.OutOrStdout(), answers); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout())
	}
	if err := cli.PrintResult(cmd, asked, counts); err != nil {
		return err
	}
	if s.By.Scripted {
		cli.Progress(cmd, "The answers come from a script, and say nothing about the traces.")
	} else {
		cli.Progress(cmd, "The answers are model-labelled, by %s. `belljar view %s` shows their quotes.", plain.Line(s.By.Name), run.Dir())
	}
	if unusable > 0 {
		return cli.Unmet("%s cannot be used: add --retry to ask for those again", format.Plural(unusable, "answer"))
	}
	return nil
}
