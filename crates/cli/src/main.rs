fn main() -> std::process::ExitCode {
    decision_ledger_cli::run(std::env::args_os()).into()
}
