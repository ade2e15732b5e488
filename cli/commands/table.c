// cli/commands/table.c: the table of commands. With that of cli/flags.c, it is all that the help,
// the man page and the shell's completion are made from.
#include "cli/command.h"

#define INPUT_FLAGS                                                                             \
  " --shape --like --const --freeze-defaults --cache --padding --keep --precision --keep-float" \
  " --operators"
#define COMPILE_FLAGS \
  INPUT_FLAGS         \
  " --data-folder --data-file -O --flush-subnormals --target --tune --plan --plans --pass"
#define MEASURING_FLAGS " --at --size --budget --threads --library "
#define SESSION_FLAGS COMPILE_FLAGS " --library --threads --assume-intact"
#define SUBJECT_FLAGS " --transform --engine --steps --tune --plan --pass --timeout --seed --json"

#define ABOUT_INPUTS \
  "An INPUT is [NAME=]FILE (.npy, .npz, .json or .pb) or NAME=LITERAL, as in x=[1,2]."

const char tn_compile_flags[] = COMPILE_FLAGS " --verify --checked ";
const char tn_measuring_flags[] = MEASURING_FLAGS;

static const tn_command commands[] = {
    {
        .name = "compile",
        .operands = "MODEL.onnx -o OUT.tenon [--measure [INPUT]...]",
        .summary = "Compile a model, once for every size of its inputs.",
        .flags =
            COMPILE_FLAGS " -o --dim --verify --checked --emit --name --measure" MEASURING_FLAGS,
        .takes = TN_MODEL_AND_INPUTS,
        .run = tn_command_compile,
        .details = "Symbolic dimensions stay symbolic unless --dim fixes them. A failure leaves "
                   "an existing output as it was. --measure generates the inputs that it is not "
                   "given. " ABOUT_INPUTS,
        .examples = {{"model.onnx -o model.tenon", "For this CPU, and any size."},
                     {"model.onnx -o model.tenon --dim batch=1 --dim seq=1..512",
                      "With a workspace that is fixed ahead."},
                     {"model.onnx -o model.tenon --target x86-64-v2,x86-64-v4",
                      "For several kinds of CPU."},
                     {"model.onnx -o model.tenon --measure --at seq=128 --budget 2",
                      "With the plans that are quickest on this machine."}},
    },
    {
        .name = "run",
        .operands = "MODEL [INPUT]...",
        .summary = "Run a model, and print its outputs or write them to a folder.",
        .flags = SESSION_FLAGS " -o --verify --checked --format --seed ",
        .takes = TN_MODEL_AND_INPUTS,
        .writes_folder = true,
        .run = tn_command_run,
        .details = "MODEL is a .tenon file, or an .onnx file that is compiled first. " ABOUT_INPUTS,
        .examples = {{"model.onnx 'ids=[[101,7592,102]]'",
                      "Print the first values of each output."},
                     {"model.tenon ids=ids.npy -o outputs",
                      "Write outputs/output_0.npy and so on."}},
    },
    {
        .name = "bench",
        .operands = "MODEL [INPUT]...",
        .summary = "Time a model, on given inputs or on generated ones.",
        .flags = SESSION_FLAGS " --dim --size --runs --profile --trace --json ",
        .takes = TN_MODEL_AND_INPUTS,
        .run = tn_command_bench,
        .details = "Here --dim only sizes the generated inputs, whose sizes are otherwise "
                   "1. " ABOUT_INPUTS,
        .examples = {{"model.tenon --dim seq=128 --threads 1", "The median time of a call."},
                     {"model.onnx --dim seq=128 --profile --trace trace.json",
                      "Where the time goes, as a table and for ui.perfetto.dev."}},
    },
    {
        .name = "inspect",
        .operands = "MODEL",
        .summary = "Explain a model without running it: shapes, guards, costs and fusion.",
        .flags = COMPILE_FLAGS " --dim --draw --json ",
        .takes = TN_ONE_MODEL,
        .run = tn_command_inspect,
        .details = "Costs are formulas in the symbolic dimensions, or numbers where --dim fixes "
                   "those. -O adds the kernels of that level. Of a .tenon file, every checksum is "
                   "verified.",
        .examples = {{"model.onnx", "Shapes and costs as formulas."},
                     {"model.onnx --dim batch=1 --dim seq=128 --json", "As numbers, for a script."},
                     {"model.onnx -O3 --draw graph.svg", "What is fused and why not, drawn too."}},
    },
    {
        .name = "check",
        .operands = "MODEL.onnx [INPUT]...",
        .summary = "Hold every level against the reference, and explain a difference.",
        .flags = INPUT_FLAGS SUBJECT_FLAGS
        " --plans --dim --library --expect --against --randomize-weights --reduce --report"
        " --budget ",
        .takes = TN_MODEL_AND_INPUTS,
        .run = tn_command_check,
        .details = "It exits with status 1 on a mismatch, and with 4 if no case could be judged. "
                   "Without inputs, it makes its own at several sizes. " ABOUT_INPUTS,
        .examples = {{"model.onnx", "At sizes and on inputs of its own choice."},
                     {"model.onnx ids.npy --reduce small", "On yours; a mismatch is cut down."},
                     {"model.onnx --against other.onnx", "Whether two models compute the same."}},
    },
    {
        .name = "fuzz",
        .operands = "",
        .summary = "Check generated models, and reduce and group the mismatches.",
        .flags = SUBJECT_FLAGS " -o --precision --count --nodes --jobs --stop-after --generate"
                               " --ops --skip-ops --types --opset --mutate --known --budget ",
        .takes = TN_NO_OPERAND,
        .run = tn_command_fuzz,
        .details = "With --transform or --engine, the subject is another tool instead of Tenon. "
                   "It exits with status 1 on a mismatch, and with 4 if no model could be judged.",
        .examples = {{"--seed 1 --count 3 -o findings", "Keep a small model for each fault."}},
    },
    {
        .name = "opt",
        .operands = "FILE",
        .summary = "Print a model's graph IR, after the passes of --passes or of -O.",
        .flags = INPUT_FLAGS " -o -O --dim --pass --passes --dump --test ",
        .takes = TN_FILES,
        .run = tn_command_opt,
        .details = "FILE is an .onnx file, or the graph IR as text in a .tir file.",
        .examples = {{"model.onnx -O2 --dump", "The graph after each pass."},
                     {"model.onnx --passes simplify,dce -o model.tir", "Text that parses again."}},
    },
};

const tn_commands tn_all_commands = {commands, TN_COUNT_OF(commands)};
