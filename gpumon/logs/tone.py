"""How a line reads, apart from the error in it: a warning, a person's words, or a job at work."""

from gpumon.logs.patterns import any_of, compiled

_QUOTED = any_of(
    r"^\s*(?:raise|assert|except|print|throw|return|case|if|elif|#define|echo|grep)\b(?!:| fail| code)",
    r"^\s*(?:\$|\+|>>>|julia>|#|//)\s(?!.* FAILED$)|\| *e?grep\b",
    r"\b(?:PASSED|XFAIL|SKIPPED)\b|\[ +(?:RUN|OK) +\]|\.\.\. ok$| Passed +\d",
)
_LISTED = any_of(
    r"^ +\d+ \| (?![A-Z]+ +\|)",  # a compiler's listing
    r"^ {2,6}--?[A-Za-z][\w-]*[^:]{0,60}?\S {2,}\w",  # an option in a program's help
    r"^ +(?:Expected|Expression): |\|(?: +\d+){2,5} +[\dm.]+s$",  # what a test wanted, and a row of Test.jl's totals
)
_PROSE = any_of(
    r"(?<![\w\[/-])I(?:['\u2019](?:m|ve|d)| (?:am|get|got|have|had|see|saw|tried|ran|run|was|think|do|did|can)n?)\b",
    r"(?<![\w\[/-])I (?:also|keep|use|used|checked|found|suspect|wonder)\b",
    r"(?:^| )(?:[Mm]y|[Oo]ur) [a-zA-Z]+ |\b[Ww]e (?:see|saw|get|got|checked|tried|have seen|suspect)\b",
    r"^(?:Is|Could|Can|Does|Has|Any|Why|How|What|Maybe)\b.*\?$",
)
_MACHINE = r"(?:Error|Exception|ERROR|error)\]?: |\.\w{1,3}:\d|NVRM"
_SUPPOSING = any_of(
    r"\b(?:if|unless|in case|avoid|prevent|(?:may|might|can|could) (?:cause|lead|result|run))\b[^.:;,()]{0,60}$",
    r"^\W*(?:when(?:ever)?|should) an? $",
    r"\b(?:no|without|zero|not|never) (?:[a-z]+ )?$",
    # The value of a setting, or a model's input.
    r"(?:\b(?:retry|retries|restart|abort|fail|match)[ _]on\w*|retr(?:y|i)able\w*|patterns?|regex|keywords"
    r"|\bmatch|side_effect"
    r"|\b(?:prompt|question|answer|instruction|query|content|completion|generated[ _]text|user|assistant)s?)"
    r"['\"]? ?[:=] ?(?:[\[({](?:['\"][^'\"]*['\"], ?)*|\w+\()?r?['\"][^'\"]*$",
    flags="i",
)
_NONE_COUNTED = r"(?i)\b(?:count|total|events|errors|occurrences|seen)\)? *[:=] *0$|\) *[:=] *0$"
_WARNING = any_of(
    r"^Warning \(|Warning\b[:\]]|(?<!NCCL )\b(?:WARN(?:ING)?|INFO|DEBUG|NOTICE)\b(?![=_])",
    r"(?i:\[ ?(?:warn(?:ing)?|info|debug) ?\])|level=(?:warn|info|debug)|(?:^|: )(?:warning|info|note):",
    r"\[[WI][\]: \d]|(?:^| )[WI]\d{4} \d\d:|\d: [WI] \w+/",  # glog's, in its several forms
)
_SEVERE = r"\b(?:ERROR|FATAL|CRITICAL)\b(?!_)|^[\w.]+(?:Error|Exception):"
_RECOVERY = any_of(
    r"\bretrying\b|\b(?:will|to) retry\b|\bretry \d|\btrying (?:again|with|a smaller|smaller|to recover)",
    r"\b(?:falling|falls|fell|will fall) ?back\b|\b(?:fallback|will default) to\b",
    r"\b(?:using|running on) (?:the )?cpu\b",
    r"\bskipp(?:ing|ed) (?:this |the |bad )?(?:batch|sample|step|config|tactic|trial|file|image|it\b)|\bskipping\W*$",
    r"[,;] skipping\b|> ignored$",
    r"\b(?:reducing|halving|lowering|decreasing) (?:the )?(?:batch|micro|chunk|tile|size)|\bbatch size \d+ failed",
    r"\bcontinuing\b|\bignoring\b|[(:] ?ignored\W*$|\b(?:be|safely) ignored?\b|\bnon-?fatal|\brecover(?:ed|ing)\b",
    r"\bwill (?:be disabled|not be (?:used|available|enabled))|\b(?:proceeding|continue) without",
    r"^error caught was|\bgpu will not be used|\bnot a failure|\bas expected|\bexpected (?:error|failure|exception)\b",
    flags="i",
)
_PROGRESS = any_of(
    r"(?<![a-z])(?:step|epoch|iter(?:ation)?|batch|frame|timestep|cycle|round|trial|episode|event|update)s?"
    r"['\"]?[\s:=\[(]{0,8}\d(?!\d*/[a-z])",
    r"loss['\"]?\s{0,4}[:=]?\s{0,4}-?(?:\d|nan)|\b(?:accuracy|acc|residual|energy) ?[:=] ?-?\d",
    r"\d ?(?:it/s|s/it|t/s|(?:tok(?:en)?|sample|im(?:g|age))s?(?:/s| per s)|m?s/step|fps|gflop|[kmg]h/s|ns/day)",
    r"\b(?:process(?:ed|ing)|completed|generated|rendered) (?:[a-z]+ )?#?\d|^\s*t(?:ime)? ?= ?\d",
    r" 200 OK|\" 200 |throughput|\bpassed\b|\[ +OK +\]",
    r"^\s*\d+(?:\s+[-+]?\d[-+\d.e]*){3}",  # a row of a solver's table
    flags="i",
)
_SUCCESS = any_of(
    r"\b(?:training|simulation|inference|evaluation|benchmark|generation|optimi[sz]ation|startup|build|tuning|export)"
    r" (?:is |has |was )?(?:complete|finished|done|succe)",
    r"\b(?:finished|completed?|done) (?:training|successfully)|\bexit(?:ed with)? (?:code|status):? 0\b",
    r"\b(?:100%|all) tests passed|^=* ?\d+ passed(?!.*(?:failed|error))|\bresult = pass|&&&& passed",
    r"\btotal wall time|\buvicorn running|\bserver is (?:listening|fired up)|\brunning on local url|exits successfully",
    r"\bstarted (?:grpc|http|metrics) ?service",
    r"\b(?:saved|wrote) (?:the )?(?:final |best )?(?:model|results?|output)|\b(?:model|results?) saved",
    flags="i",
)
_CHATTER = any_of(  # launchers, experiment trackers and stack dumps go on printing after the job has died
    r"^(?:wandb|srun|slurmstepd[\w-]*|mpirun|mpiexec|prterun|swanlab|sbatch):",
    r"^COMET \w+:|^\[neptune\]|mlflow\.|^ClearML",
    r"torch[./]distributed[./]elastic|\[launch\.py:|NCCL (?:INFO|WARN)|ProcessGroupNCCL|TCPStore|resource_tracker",
    r"^(?:frame #|#\d+ +0x|goroutine \d|\s*\[bt\]|\s*@ +0x)|\[0x[0-9a-f]+\]$|coredump: |^=========",
    r"(?i:\b(?:epilog|emergency|before exit|on exit|shutting down|cleaning up))",
)
_NEAR = 300  # a level or a remark further into a line is part of its message


def only_mentions(text: str) -> bool:
    """Quoted source, a shell command, the name of a test that passed, or a person's own words."""
    return bool(compiled(_QUOTED).search(text)) or is_prose(text)


def is_listing(line: str) -> bool:
    """Like `only_mentions`, but told by the whole line's layout, indentation included."""
    return len(line) < 2 * _NEAR and bool(compiled(_LISTED).search(line))


def is_prose(text: str) -> bool:
    prose = compiled(_PROSE).search(text, 0, 2 * _NEAR)
    return bool(prose and not compiled(_MACHINE).search(text, 0, prose.start()))


def supposes(before: str) -> bool:
    """Whether the words before an error make it advice or a denial: "if you run out of memory", "no ECC errors"."""
    return bool(compiled(_SUPPOSING).search(before[-_NEAR:]))


def counts_none(after: str) -> bool:
    """Whether the words from an error on end in a tally of zero, as in a health check's report."""
    return after.endswith("0") and bool(compiled(_NONE_COUNTED).search(after[-40:]))


def is_warning(text: str) -> bool:
    level = compiled(_WARNING).search(text, 0, _NEAR)
    return bool(level and not compiled(_SEVERE).search(text, 0, level.start()))


def is_information(text: str) -> bool:
    return bool(compiled(r"\bINFO\b|(?:^| )I\d{4} \d\d:").search(text, 0, _NEAR // 4))


def says_recovered(text: str) -> bool:
    return bool(compiled(_RECOVERY).search(text, 0, 2 * _NEAR)) and not is_prose(text)


def is_chatter(text: str) -> bool:
    return bool(compiled(_CHATTER).search(text, 0, _NEAR))


def shows_progress(text: str) -> bool:
    return bool(compiled(_PROGRESS).search(text, 0, _NEAR)) and not is_prose(text)


def shows_success(text: str) -> bool:
    return bool(compiled(_SUCCESS).search(text, 0, _NEAR)) and not is_prose(text)
