// The JIT, the collector, faults that the JVM handles, and native libraries that it loads late.
import java.io.ByteArrayOutputStream;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.stream.LongStream;
import java.util.zip.GZIPOutputStream;

public class Work {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static int countNulls() {
        int caught = 0;
        for (int i = 0; i < 200000; i++) {
            try {
                (i % 1000 == 0 ? null : "text").length();
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        return caught;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        var text = new StringBuilder().append(countNulls());
        for (int round = 0; round < 20; round++) {
            text.append(LongStream.range(0, 100000 + round).parallel()
                .mapToObj(Long::toString).mapToLong(Long::parseLong).sum());
            text.append(BigInteger.valueOf(round + 3).pow(3000));
            try {
                descend(0);
            } catch (StackOverflowError expected) {
                text.append("overflow");
            }
            System.gc();
        }
        var packed = new ByteArrayOutputStream();
        try (var stream = new GZIPOutputStream(packed)) {
            stream.write(text.toString().getBytes());
        }
        byte[] digest = MessageDigest.getInstance("SHA-256").digest(packed.toByteArray());
        Files.writeString(Path.of("result"), HexFormat.of().formatHex(digest));
    }
}
