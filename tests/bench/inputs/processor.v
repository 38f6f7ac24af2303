// What Yosys synthesises: a small processor with sixteen registers and a multiplier.
module processor(input clock, input reset, input [31:0] instruction, input [31:0] loaded,
                 output reg [31:0] pc, output [31:0] address, output [31:0] stored, output stores);
    reg [31:0] registers [0:15];
    wire [3:0] operation = instruction[3:0];
    wire [31:0] immediate = {{17{instruction[31]}}, instruction[31:17]};
    wire [31:0] left = registers[instruction[11:8]];
    wire [31:0] right = instruction[16] ? immediate : registers[instruction[15:12]];

    reg [31:0] result;
    always @* case (operation)
        0: result = left + right;
        1: result = left - right;
        2: result = left & right;
        3: result = left | right;
        4: result = left ^ right;
        5: result = left << right[4:0];
        6: result = left >> right[4:0];
        7: result = $signed(left) >>> right[4:0];
        8: result = $signed(left) < $signed(right);
        9: result = left[15:0] * right[15:0];
        10: result = loaded;
        default: result = pc + 4;
    endcase

    assign address = left + immediate;
    assign stored = right;
    assign stores = operation == 12;
    wire jumps = operation == 11 || operation == 13 && left == right || operation == 14 && left < right;

    always @(posedge clock) begin
        pc <= reset ? 0 : pc + (jumps ? immediate : 4);
        if (operation < 12)
            registers[instruction[7:4]] <= result;
    end
endmodule
