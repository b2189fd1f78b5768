package cli

// inquiryCommands look into decisions, and change nothing.
type inquiryCommands struct {
	Explain explainCommand `cmd:"" help:"Show the whole path to an allow, or the rule that a denial fails."`
	Who     whoCommand     `cmd:"" help:"List the users who may do something somewhere."`
	Where   whereCommand   `cmd:"" help:"List where a user or a token may do something."`
	Log     logCommand     `cmd:"" help:"Print a node's decisions or audit events."`
	Test    testCommand    `cmd:"" help:"Hold records to expected answers, with no server."`
}
