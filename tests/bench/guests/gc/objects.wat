;; Allocates as managed programs do, in four ways: trees that die young beside one that lives long,
;; a persistent map whose updates copy paths, a cache of byte strings that live for a while, and
;; lists that closures map. Each part traps if its result is wrong.
(module
  (type $tree (struct (field $left (ref null $tree)) (field $right (ref null $tree))))

  (type $map (sub (struct)))
  (type $leaf (sub final $map (struct (field $key i32) (field $value i64))))
  (type $fork (sub final $map (struct (field $zero (ref null $map)) (field $one (ref null $map)))))

  (type $bytes (array (mut i8)))
  (type $entry (struct (field $key i32) (field $text (ref $bytes))))
  (type $entries (array (mut (ref null $entry))))

  (type $list (struct (field $head anyref) (field $tail (ref null $list))))
  (type $box (struct (field $number f64)))
  (rec
    (type $code (func (param (ref $closure) anyref) (result anyref)))
    (type $closure (sub (struct (field $code (ref $code))))))
  (type $adder (sub final $closure (struct (field $code (ref $code)) (field $step f64))))

  (global $seed (mut i32) (i32.const 1))
  (elem declare func $add)

  (func $random (result i32)
    (global.set $seed (i32.add (i32.mul (global.get $seed) (i32.const 1664525))
                               (i32.const 1013904223)))
    (i32.shr_u (global.get $seed) (i32.const 8)))

  (func $expect (param $holds i32)
    (if (i32.eqz (local.get $holds)) (then (unreachable))))

  ;; Trees

  (func $grow (param $depth i32) (result (ref $tree))
    (if (result (ref $tree)) (local.get $depth)
      (then (struct.new $tree (call $grow (i32.sub (local.get $depth) (i32.const 1)))
                              (call $grow (i32.sub (local.get $depth) (i32.const 1)))))
      (else (struct.new_default $tree))))

  (func $count (param $tree (ref null $tree)) (result i32)
    (if (result i32) (ref.is_null (struct.get $tree $left (local.get $tree)))
      (then (i32.const 1))
      (else (i32.add (i32.add (call $count (struct.get $tree $left (local.get $tree)))
                              (call $count (struct.get $tree $right (local.get $tree))))
                     (i32.const 1)))))

  (func $expect_whole (param $tree (ref null $tree)) (param $depth i32)
    (call $expect (i32.eq (call $count (local.get $tree))
                          (i32.sub (i32.shl (i32.const 2) (local.get $depth)) (i32.const 1)))))

  (func $trees (export "trees") (param $most i32)
    (local $old (ref null $tree)) (local $depth i32) (local $left i32)
    (local.set $old (call $grow (local.get $most)))
    (local.set $depth (i32.const 4))
    (loop $depths
      (local.set $left (i32.shl (i32.const 4) (i32.sub (local.get $most) (local.get $depth))))
      (loop $again
        (call $expect_whole (call $grow (local.get $depth)) (local.get $depth))
        (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
      (br_if $depths (i32.le_u (local.tee $depth (i32.add (local.get $depth) (i32.const 2)))
                               (local.get $most))))
    (call $expect_whole (local.get $old) (local.get $most)))

  ;; A persistent map: a binary trie over the low bits of its keys

  (func $with (param $map (ref null $map)) (param $key i32) (param $bit i32) (param $value i64)
    (result (ref $map))
    (local $fork (ref null $fork)) (local $zero (ref null $map)) (local $one (ref null $map))
    (if (i32.eqz (local.get $bit))
      (then (return (struct.new $leaf (local.get $key) (local.get $value)))))
    (block $empty
      (local.set $fork (ref.cast (ref $fork) (br_on_null $empty (local.get $map))))
      (local.set $zero (struct.get $fork $zero (local.get $fork)))
      (local.set $one (struct.get $fork $one (local.get $fork))))
    (if (i32.and (local.get $key) (local.get $bit))
      (then (local.set $one (call $with (local.get $one) (local.get $key)
                              (i32.shr_u (local.get $bit) (i32.const 1)) (local.get $value))))
      (else (local.set $zero (call $with (local.get $zero) (local.get $key)
                               (i32.shr_u (local.get $bit) (i32.const 1)) (local.get $value)))))
    (struct.new $fork (local.get $zero) (local.get $one)))

  (func $at (param $map (ref null $map)) (param $key i32) (param $bit i32) (result i64)
    (local $fork (ref null $fork))
    (struct.get $leaf $value
      (block $found (result (ref $leaf))
        (loop $down
          (local.set $fork (ref.cast (ref null $fork)
                             (br_on_cast $found (ref null $map) (ref $leaf) (local.get $map))))
          (if (ref.is_null (local.get $fork)) (then (return (i64.const 0))))
          (local.set $map (if (result (ref null $map)) (i32.and (local.get $key) (local.get $bit))
                            (then (struct.get $fork $one (local.get $fork)))
                            (else (struct.get $fork $zero (local.get $fork)))))
          (local.set $bit (i32.shr_u (local.get $bit) (i32.const 1)))
          (br $down))
        (unreachable))))

  (func $maps (export "maps") (param $keys i32)
    (local $map (ref null $map)) (local $key i32) (local $bit i32) (local $left i32) (local $sum i64)
    (local.set $bit (i32.shr_u (local.get $keys) (i32.const 1)))
    (local.set $left (i32.mul (local.get $keys) (i32.const 8)))
    (loop $again
      (local.set $key (i32.rem_u (call $random) (local.get $keys)))
      (local.set $map (call $with (local.get $map) (local.get $key) (local.get $bit)
        (i64.add (call $at (local.get $map) (local.get $key) (local.get $bit)) (i64.const 1))))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    (loop $keys
      (local.set $sum (i64.add (local.get $sum)
                               (call $at (local.get $map) (local.get $left) (local.get $bit))))
      (br_if $keys (i32.lt_u (local.tee $left (i32.add (local.get $left) (i32.const 1)))
                             (local.get $keys))))
    (call $expect (i32.eq (i32.wrap_i64 (local.get $sum)) (i32.mul (local.get $keys) (i32.const 8)))))

  ;; A cache whose entries are replaced at random

  (func $new_entry (param $key i32) (result (ref $entry))
    (local $word (ref $bytes)) (local $text (ref $bytes)) (local $length i32)
    (local.set $length (i32.add (i32.and (local.get $key) (i32.const 63)) (i32.const 4)))
    (local.set $word (array.new $bytes (local.get $key) (local.get $length)))
    (local.set $text (array.new_default $bytes (i32.mul (local.get $length) (i32.const 2))))
    (array.copy $bytes $bytes (local.get $text) (local.get $length) (local.get $word) (i32.const 0)
                              (local.get $length))
    (struct.new $entry (local.get $key) (local.get $text)))

  (func $expect_entry (param $entry (ref null $entry))
    (local $text (ref $bytes))
    (local.set $text (struct.get $entry $text (br_on_null 0 (local.get $entry))))
    (call $expect
      (i32.eq (array.get_u $bytes (local.get $text)
                                  (i32.sub (array.len (local.get $text)) (i32.const 1)))
              (i32.and (struct.get $entry $key (local.get $entry)) (i32.const 255)))))

  (func $caches (export "caches") (param $size i32)
    (local $cache (ref $entries)) (local $place i32) (local $left i32)
    (local.set $cache (array.new_default $entries (local.get $size)))
    (local.set $left (i32.mul (local.get $size) (i32.const 24)))
    (loop $again
      (local.set $place (i32.rem_u (call $random) (local.get $size)))
      (call $expect_entry (array.get $entries (local.get $cache) (local.get $place)))
      (array.set $entries (local.get $cache) (local.get $place) (call $new_entry (call $random)))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))

  ;; Lists of small integers and boxed numbers

  (func $number (param $value anyref) (result f64)
    (struct.get $box $number (ref.cast (ref $box)
      (block $boxed (result anyref)
        (return (f64.convert_i32_s
          (i31.get_s (br_on_cast_fail $boxed anyref (ref i31) (local.get $value)))))))))

  (func $add (type $code) (param $self (ref $closure)) (param $value anyref) (result anyref)
    (struct.new $box (f64.add (call $number (local.get $value))
                              (struct.get $adder $step (ref.cast (ref $adder) (local.get $self))))))

  (func $reverse_map (param $list (ref null $list)) (param $f (ref $closure))
    (result (ref null $list))
    (local $made (ref null $list))
    (block $done
      (loop $next
        (local.set $made (struct.new $list
          (call_ref $code (local.get $f) (struct.get $list $head (br_on_null $done (local.get $list)))
                          (struct.get $closure $code (local.get $f)))
          (local.get $made)))
        (local.set $list (struct.get $list $tail (local.get $list)))
        (br $next)))
    (local.get $made))

  (func $lists (export "lists") (param $rounds i32)
    (local $list (ref null $list)) (local $i i32)
    (loop $fill
      (local.set $list (struct.new $list (ref.i31 (i32.const 7)) (local.get $list)))
      (br_if $fill (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000))))
    (local.set $i (local.get $rounds))
    (loop $again
      (local.set $list (call $reverse_map (local.get $list)
                                          (struct.new $adder (ref.func $add) (f64.const 1))))
      (br_if $again (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
    (call $expect (f64.eq (call $number (struct.get $list $head (local.get $list)))
                          (f64.convert_i32_u (i32.add (local.get $rounds) (i32.const 7))))))

  ;; At a scale of 4 it is a test, and at 18 a benchmark.
  (func $all (export "all") (param $scale i32)
    (call $trees (i32.add (local.get $scale) (i32.const 1)))
    (call $maps (i32.shl (i32.const 1) (i32.sub (local.get $scale) (i32.const 1))))
    (call $caches (i32.shl (i32.const 1) (i32.sub (local.get $scale) (i32.const 1))))
    (call $lists (i32.shl (i32.const 1) (i32.sub (local.get $scale) (i32.const 3)))))

  (memory (export "memory") 0)
  (func $main (export "_start") (call $all (i32.const 18))))
