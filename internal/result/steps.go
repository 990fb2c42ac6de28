package result

// Steps describes a point that was scored from iteration logs.
type Steps struct{}

// StepTerms are what is needed to score a load from its iteration logs again.
type StepTerms struct{}
