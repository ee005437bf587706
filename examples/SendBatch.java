import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.PublicKey;
import java.security.SecureRandom;
import java.security.spec.MGF1ParameterSpec;
import java.security.spec.X509EncodedKeySpec;
import java.util.Arrays;
import java.util.Base64;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.OAEPParameterSpec;
import javax.crypto.spec.PSource;
import javax.crypto.spec.SecretKeySpec;

/**
 * Sends files to Chartlens as one batch, one part each, with JDK 11 or later and nothing else.
 *
 * <pre>java SendBatch.java PUBLIC_KEY.pem REFERENCE DESTINATION FILE...</pre>
 *
 * DESTINATION is the service's URL, with the token in CHARTLENS_TOKEN, or a drop folder.
 */
public class SendBatch {
    private static final int TAG_BYTES = 16;

    public static void main(String[] args) throws Exception {
        if (args.length < 4 || !args[1].matches("[\\w.-]{1,200}")) {
            System.err.println("usage: SendBatch PUBLIC_KEY.pem REFERENCE DESTINATION FILE...");
            System.err.println("REFERENCE has letters, digits, dots and dashes, and no patient data");
            System.exit(2);
        }
        PublicKey key = publicKey(Files.readString(Path.of(args[0])));
        String reference = args[1];
        String destination = args[2];
        int parts = args.length - 3;
        for (int part = 1; part <= parts; part++) {
            String header = "{\"alg\":\"RSA-OAEP-256\",\"enc\":\"A256GCM\",\"batch\":\"" + reference
                    + "\",\"part\":" + part + ",\"parts\":" + parts + "}";
            String jwe = encrypt(key, header, Files.readAllBytes(Path.of(args[2 + part])));
            if (destination.matches("https?://.*")) {
                post(destination, jwe);
            } else {
                Files.writeString(Path.of(destination, reference + "-" + part + ".jwe"), jwe);
            }
        }
    }

    static PublicKey publicKey(String pem) throws GeneralSecurityException {
        byte[] der = Base64.getMimeDecoder().decode(pem.replaceAll("-----[A-Z ]+-----", ""));
        return KeyFactory.getInstance("RSA").generatePublic(new X509EncodedKeySpec(der));
    }

    static String encrypt(PublicKey key, String header, byte[] file) throws GeneralSecurityException {
        byte[] secret = new byte[32];
        byte[] nonce = new byte[12];
        SecureRandom random = new SecureRandom();
        random.nextBytes(secret);
        random.nextBytes(nonce);

        // Left to itself, the JDK pairs SHA-256 OAEP with a SHA-1 mask, which is not RSA-OAEP-256.
        Cipher rsa = Cipher.getInstance("RSA/ECB/OAEPPadding");
        rsa.init(Cipher.ENCRYPT_MODE, key, new OAEPParameterSpec(
                "SHA-256", "MGF1", MGF1ParameterSpec.SHA256, PSource.PSpecified.DEFAULT));

        String encodedHeader = encode(header.getBytes(UTF_8));
        Cipher aes = Cipher.getInstance("AES/GCM/NoPadding");
        aes.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(secret, "AES"),
                new GCMParameterSpec(8 * TAG_BYTES, nonce));
        aes.updateAAD(encodedHeader.getBytes(US_ASCII));
        byte[] sealed = aes.doFinal(file);
        int tag = sealed.length - TAG_BYTES;
        return String.join(".", encodedHeader, encode(rsa.doFinal(secret)), encode(nonce),
                encode(Arrays.copyOf(sealed, tag)),
                encode(Arrays.copyOfRange(sealed, tag, sealed.length)));
    }

    static void post(String url, String jwe) throws Exception {
        HttpRequest request = HttpRequest.newBuilder(URI.create(url + "/v1/submissions"))
                .version(HttpClient.Version.HTTP_1_1)
                .header("Authorization", "Bearer " + System.getenv("CHARTLENS_TOKEN"))
                .header("Content-Type", "application/jose")
                .POST(HttpRequest.BodyPublishers.ofString(jwe))
                .build();
        HttpResponse<String> response =
                HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() >= 300) {
            System.err.println(response.body());
            System.exit(1);
        }
        System.out.println(response.body());
    }

    static String encode(byte[] bytes) {
        return Base64.getUrlEncoder().withoutPadding().encodeToString(bytes);
    }
}
