;; Spends 60%, 30% and 10% of its time in three functions, for ever. Each step waits for the one
;; before, so its cost does not depend on where its code happens to lie.
(module
  (global $state (mut i64) (i64.const 1))
  (func $steps (param $left i32) (local $x i64)
    (local.set $x (global.get $state))
    (loop $again
      (local.set $x (i64.or (i64.mul (local.get $x) (local.get $x)) (i64.const 3)))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    (global.set $state (local.get $x)))
  (func $sixty (export "sixty") (call $steps (i32.const 60000)))
  (func $thirty (export "thirty") (call $steps (i32.const 30000)))
  (func $ten (export "ten") (call $steps (i32.const 10000)))
  (func (export "_start")
    (loop $again (call $sixty) (call $thirty) (call $ten) (br $again))))
